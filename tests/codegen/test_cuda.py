"""Generated CUDA, without a GPU: NVRTC compiles it, and the host runs it with emulated threads."""

import ctypes
import pathlib
import re
import shutil
import subprocess
import sys
import types

import numpy as np
import optree
import pytest
import samples
from random_programs import arguments, assert_same, program, with_gradients

import autodiff as ad
from autodiff.codegen.cpu import backend as cpu
from autodiff.codegen.cuda import products
from autodiff.codegen.cuda.emission import OPTIONS, emit
from autodiff.codegen.cuda.functions import NAME
from autodiff.codegen.kernels import Launch, prepare, schedule
from autodiff.codegen.passes.translation import translate
from autodiff.codegen.program import Program
from autodiff.compiler.recorder import graph_of
from benchmarks.workloads import WORKLOADS, python_loop

TARGET = cpu.TARGET._replace(
    tiled_products=products.SIZES,
    product_tile=products.TILE,
    is_host=False,
    is_blas_faster=None,
    has_lapack=False,
)


def sources_of(graph):
    steps = schedule(*translate(graph, TARGET))
    launches = [x for step in steps if isinstance(step, Launch) for x in prepare(step, emit)]
    return {function.source for launch in launches for function in launch.kernel.functions}


def as_one_unit(sources):
    return "\n".join(source.replace(NAME, f"{NAME}{i}") for i, source in enumerate(sources))


def model(name):
    loss, params, data = WORKLOADS[name](np, python_loop, False)
    return ad.value_and_grad(loss), (params, *data)


def assert_nvrtc_compiles(sources):
    from cupy_backends.cuda.libs import nvrtc

    assert sources
    unit = nvrtc.createProgram(as_one_unit(sources), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(unit, [*OPTIONS, "-arch=compute_80"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(unit))


def test_nvrtc_compiles_the_kernels_of_the_models():
    pytest.importorskip("cupy")
    graphs = (graph_of(f, *args) for f, args in map(model, WORKLOADS))
    assert_nvrtc_compiles(set().union(*map(sources_of, graphs)))


@pytest.mark.parametrize("part", range(4))
def test_nvrtc_compiles_the_kernels_of_the_samples(part):
    pytest.importorskip("cupy")
    sources = set()
    for sample in [x for family in samples.table().values() for x in family][part::4]:

        def value_and_gradients(*args, f=sample.function):
            value, pullback = ad.vjp(f, *args)
            return value, pullback(value)

        if not sample.host_only:
            sources |= sources_of(graph_of(value_and_gradients, *sample.args))
    # Most differ only in their numbers, which cannot make one fail to compile.
    assert_nvrtc_compiles({re.sub(r"\b\d+(?=LL|u|\b)", "", x): x for x in sorted(sources)}.values())


def stacked_product():
    rng = np.random.default_rng(0)
    f = ad.value_and_grad(lambda x: np.sum(np.tanh(x[0] @ x[1].mT)))
    return f, ([rng.normal(size=(2, 40, 37)), rng.normal(size=(2, 9, 37))],)


def deep_product():
    rng = np.random.default_rng(0)
    return (lambda a, b: a @ b[::-1]), (rng.normal(size=(33, 601)), rng.normal(size=(601, 20)))


def large_map():
    return (lambda x: 2 * x[1:] - x[:-1]), (np.random.default_rng(0).normal(size=2**21 + 7),)


def emulated_backend(sources, folder):
    """Runs CUDA source on NumPy arrays."""
    sources = list(sources)
    entries = ", ".join(f"launcher<{NAME}{i}>({NAME}{i})" for i in range(len(sources)))
    header = pathlib.Path(__file__).with_name("emulated_device.h").read_text()
    unit = f"{header}\n{as_one_unit(sources)}\nvoid* entries[] = {{{entries}}};"
    command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", folder / "k.so"]
    subprocess.run(command, input=unit, text=True, check=True)
    table = (ctypes.c_void_p * len(sources)).in_dll(ctypes.CDLL(folder / "k.so"), "entries")
    addresses = dict(zip(sources, table))

    def sequence(launches, memory):
        def run(slots):
            pointers = np.array([x.ctypes.data if hasattr(x, "ctypes") else 0 for x in slots])
            for kernel, operands, numbers in launches:
                args = [ctypes.c_void_p(pointers.ctypes.data)]
                args += [ctypes.c_longlong(n) for x in operands for n in memory.address(*x)]
                args += [np.ctypeslib.as_ctypes_type(x.dtype)(x.uniform().item()) for x in numbers]
                for source, grid in kernel.functions:
                    launch = ctypes.CFUNCTYPE(None)(addresses[source])
                    launch(*grid, "__syncthreads" in source, *args)

        return run

    members = {"TARGET": TARGET, "compiled": emit, "KernelSequence": sequence}
    return types.SimpleNamespace(**vars(cpu) | members)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux's g++")
def test_emulated_kernels_equal_eager(tmp_path):
    runs = [model("logistic"), model("gaussian_process"), stacked_product()]
    runs += [deep_product(), large_map()]
    runs += [(with_gradients(program(seed)), arguments(seed)) for seed in range(12)]
    with np.errstate(all="ignore"):
        graphs = [graph_of(f, *args) for f, args in runs]
        backend = emulated_backend(set().union(*map(sources_of, graphs)), tmp_path)
        for graph, (f, args) in zip(graphs, runs):
            got = Program(graph, backend)(optree.tree_leaves(args))
            assert_same(got, optree.tree_leaves(f(*args)))
