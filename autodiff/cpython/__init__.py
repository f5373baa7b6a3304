"""All that knows the interpreter: bytecode, frames, reference counts and object layouts."""
