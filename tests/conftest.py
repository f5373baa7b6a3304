"""Settings for the whole suite: repeatable Hypothesis runs, and the `gpu` mark."""

import functools

import pytest
from hypothesis import HealthCheck, settings

from autodiff.codegen import program
from autodiff.graph.nodes import Graph
from autodiff.graph.verifier import verify

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@functools.cache
def why_no_gpu():
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed"
    return None if cupy.cuda.is_available() else "CuPy finds no device"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs CuPy and a device, and skips without them")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(f"needs a GPU: {why_no_gpu()}")


@pytest.fixture(autouse=True, scope="session")
def verified_graphs():
    """Every graph that is compiled or run again goes through the verifier."""

    def verifying(function):
        return lambda graph, *args: verify(graph) or function(graph, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "translate", verifying(program.translate))
        patch.setattr(Graph, "schedule", verifying(Graph.schedule))
        yield
