"""Calls that keep state: they draw random numbers, store values, count, and append to lists.

A rehearsal shows what changes, and is undone. For the recording, the values in the user's own
objects and variables give way to traced ones, which makes them inputs. What is found in those
places afterwards is an output, which a replay stores once all its checks have passed.
"""
