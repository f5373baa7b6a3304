"""This processor, and compiling for it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from ...cpython.forks import COMPILING, HELD_BY_FORKS

_SYMBOLS = {"give_way": ("sched_yield", "SwitchToThread"), "hypotf": ("hypotf", "_hypotf")}
_numbers = itertools.count()
HELD_BY_FORKS.append(llvm.ffi.lib._lock._lock)  # it is also taken to free code, in any thread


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


def for_system(source: str, triple: str) -> str:
    """The module, with the names that its outside functions have on that system."""
    for name, (usual, on_windows) in _SYMBOLS.items():
        source = source.replace(f"@{name}(", f"@{on_windows if 'windows' in triple else usual}(")
    return source


class _Toolchain(NamedTuple):
    machine: llvm.TargetMachine
    linker: Any


@functools.cache
def _tools() -> _Toolchain:
    name, features = processor()[:2]
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = lambda: target.create_target_machine(cpu=name, features=features, opt=2, jit=True)
    return _Toolchain(machine(), llvm.create_lljit_compiler(machine()))


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization, options.loop_unrolling = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


class Code:
    """A compiled module, which stays loaded while this lives.

    A kernel is vectorised already, so only LLVM's back end has to run. A loop is `optimised` first.
    Linking raises if the system lacks a function that it calls.
    """

    def __init__(
        self, source: str, exports: Sequence[str] = ("main",), optimised: bool = False
    ) -> None:
        with COMPILING:
            machine, linker = _tools()
            module = llvm.parse_assembly(for_system(source, llvm.get_process_triple()))
            if optimised:
                _optimise(module, machine)
            library = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(module))
            for name in exports:
                library.export_symbol(name)
            self._library = library.add_current_process().link(linker, f"module{next(_numbers)}")
        self.addresses = {name: self._library[name] for name in exports}
