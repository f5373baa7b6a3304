"""Control flow: loops, and computing values again in place of storing them."""
