"""Functions of functions: reverse mode, forward mode, batching and what builds on them."""
