"""From a recorded graph to the values that fusion works on. The CPU and the GPU share these."""
