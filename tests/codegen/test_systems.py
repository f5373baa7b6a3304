"""Other systems than this one: their triples, their C libraries and their limits on threads."""

import importlib.resources
import math
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
import samples
import threadpoolctl

import autodiff as ad
from autodiff.codegen.cpu import backend, cores, machine
from autodiff.codegen.loops import native
from autodiff.codegen.program import Program
from autodiff.compiler.recorder import graph_of

# What C's standard library has everywhere, beside each function's twin for float.
STANDARD = {
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "erf"),
    *("erfc", "exp", "exp2", "fmod", "log", "log10", "log2", "pow", "sin", "sinh", "tan"),
    *("lgamma", "tanh"),
}
PYTHONS = {"PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals"}
ANYWHERE = {*STANDARD, *(name + "f" for name in STANDARD), "hypot", *PYTHONS}
SYSTEMS = {
    "x86_64-pc-windows-msvc": {"SwitchToThread", "_hypotf"},
    "arm64-apple-darwin": {"sched_yield", "hypotf"},
    "x86_64-apple-darwin": {"sched_yield", "hypotf"},
    "aarch64-unknown-linux-gnu": {"sched_yield", "hypotf"},
}


def with_loops(a):
    total = 0.0
    for i in range(len(a)):
        for j in range(i):
            total += math.tanh(a[i, :j] @ a[j, :j]) + math.lgamma(1 + a[i, j]) % 0.5
    return total


@pytest.fixture(scope="module")
def sources():
    """The driver, a loop, and one kernel for each set of instructions that the samples give."""
    found = [(importlib.resources.files(backend.__package__) / "driver.ll").read_text()]
    graphs = [graph_of(ad.grad(lambda a: np.sum(np.tanh(a @ a.T))), np.ones((40, 50), "f"))]
    for family in samples.table().values():
        sample = family[0]
        if all(getattr(x, "dtype", None) == np.float64 for x in sample.args):
            graphs.append(graph_of(sample.function, *sample.args))
    graphs.append(graph_of(lambda x: np.hypot(x, np.cbrt(x)) ** x, np.ones(20, "f")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "compiled", backend.compiled.__wrapped__)
        any_code = machine.Code("define void @main() {\nret void\n}")
        patch.setattr(backend, "Code", lambda source: found.append(source) or any_code)
        for graph in graphs:
            Program(graph)
    with pytest.MonkeyPatch.context() as patch:
        compile_loop = native._compiled
        patch.setattr(native, "_compiled", lambda x: found.append(x) or compile_loop(x))
        ad.jit(ad.grad(with_loops), strict=True)(np.full((40, 40), 0.01))
    kinds = lambda source: frozenset(re.findall(r"= (\w+)|@([\w.]+)\(", source))
    return list({kinds(source): source for source in found}.values())


@pytest.mark.parametrize("triple", SYSTEMS)
def test_generated_code_compiles_for(triple, sources):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple).create_target_machine(opt=0)
    except RuntimeError:
        pytest.skip("this llvmlite has no such back end")
    called = set()
    for source in sources:
        module = llvm.parse_assembly(machine.for_system(source, triple))
        assert target.emit_object(module)
        called |= {f.name for f in module.functions if f.is_declaration}
    assert {name for name in called if not name.startswith("llvm.")} - ANYWHERE == SYSTEMS[triple]


def test_a_missing_function_is_an_error_and_no_crash():
    source = "declare void @absent()\ndefine void @main() {\ncall void @absent()\nret void\n}"
    with pytest.raises(RuntimeError):
        machine.Code(source)


@pytest.mark.parametrize(
    ("files", "want"),
    [
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"cpu.max": "max 100000", "pod/cpu.max": "200000 100000", "pod/job/cpu.max": "max 1"}, 2),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_containers_quota(files, want, tmp_path):
    for name, text in {**files, "membership": "0::/pod/job"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.quota(tmp_path, tmp_path / "membership") == want


def test_threadpoolctl_limits_the_threads(monkeypatch):
    if not threadpoolctl.ThreadpoolController().select(user_api="blas"):
        pytest.skip("threadpoolctl does not know this BLAS")
    monkeypatch.setattr(cores, "core_count", lambda: 8)
    monkeypatch.setattr(cores, "_BLAS_ALONE", None)
    for limit in (1, 2):
        with threadpoolctl.threadpool_limits(limit):
            assert cores.thread_count() == limit
