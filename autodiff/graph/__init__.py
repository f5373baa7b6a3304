"""The one form of a recorded program."""
