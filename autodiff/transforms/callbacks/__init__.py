"""A solver's callback as a pure function of its arguments and of the traced values that it reaches.

The Python may close over anything, and that may have changed when a derivative or a replay needs
it. So each path through it is recorded during the solver's call, and evaluated from the record.
"""
