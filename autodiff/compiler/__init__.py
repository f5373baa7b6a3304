"""`jit`: recording, passes, fusion, one loop form, and code for LLVM or CUDA."""
