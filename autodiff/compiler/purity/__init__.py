"""Deciding when `jit` may skip a function's Python.

A function is determined by its arguments and by what its code can reach. `Survey` finds all of
that, refuses what it cannot vouch for, and writes guards on the rest. If the guards still hold
after a real run, the run had no side effects; while they hold, another run would do the same.
"""
