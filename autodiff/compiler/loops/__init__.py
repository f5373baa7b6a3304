"""Loops that stay loops under `jit`.

`rewriting` turns a function's loops and branches into calls of `runtime`. There a long loop is
traced (`body`, `regions`) into a graph with control flow, which becomes one op (`operation`).
"""
