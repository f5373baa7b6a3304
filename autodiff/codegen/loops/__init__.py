"""A graph with loops and branches as one native function, by way of steps on single numbers."""
