"""This processor, and compiling for it."""

import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm


class Processor(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    registers: int


@functools.cache
def processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    size = 64 if features.get("avx512vl") else 32 if features.get("avx") else 16
    registers = 16 if features.get("sse2") and size < 64 else 32
    return Processor(llvm.get_host_cpu_name(), features.flatten(), size, registers)


class Code(NamedTuple):
    address: int
    owner: Any  # the code lives as long as this does


def compile_module(source: str) -> Code:
    """The module's `main`. It is vectorised already, so only LLVM's back end has to run."""
    name, features = processor()[:2]
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=name, features=features, opt=2, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    engine.finalize_object()
    return Code(engine.get_function_address("main"), engine)
