"""From a graph to machine code: passes, fusion, LLVM and CUDA. It knows no tracer."""
