"""Transformed functions behave as functions do, and the package is typed and light."""

import inspect
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

ROOT = Path(__file__).parents[1]
X = np.array([1.0, 2.0])

# Each transform, with what it gives for the sum of cubes at X.
each_transform = pytest.mark.parametrize(
    "transform, wanted",
    [
        pytest.param(ad.grad, [3, 12], id="grad"),
        pytest.param(ad.jacobian, [3, 12], id="jacobian"),
        pytest.param(ad.hessian, [[6, 0], [0, 12]], id="hessian"),
        pytest.param(ad.vmap, [1, 8], id="vmap"),
        pytest.param(ad.checkpoint, 9, id="checkpoint"),
        pytest.param(ad.jit, 9, id="jit"),
        pytest.param(lambda f: ad.jit(ad.grad(f)), [3, 12], id="jit of grad"),
    ],
)


def cubes(x, scale=1.0):
    """The sum of cubes."""
    return scale * np.sum(x**3)


@ad.jit
@ad.grad
def decorated(x):
    return np.sum(x**3)


class Model:
    def __init__(self, scale):
        self.scale = scale

    def loss(self, x):
        return cubes(x, self.scale)

    compiled = ad.jit(loss)
    slope = ad.jit(ad.grad(loss, argnums=1))


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    """Pickle imports this module by name, and its parent first."""
    monkeypatch.syspath_prepend(ROOT)


@each_transform
def test_keeps_the_name_docstring_and_signature(transform, wanted):
    f = transform(cubes)
    assert (f.__name__, f.__doc__, f.__module__) == ("cubes", "The sum of cubes.", __name__)
    assert inspect.signature(f) == inspect.signature(cubes)
    assert_allclose(f(X), wanted)


@each_transform
def test_pickles_before_and_after_a_call(transform, wanted):
    f = transform(cubes)
    for _ in range(3):
        assert_allclose(pickle.loads(pickle.dumps(f))(X), wanted)
        f(X)


@each_transform
def test_takes_a_bound_method(transform, wanted):
    f = transform(Model(2.0).loss)
    assert_allclose(pickle.loads(pickle.dumps(f))(X), 2 * np.array(wanted))


def test_a_decorated_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_works_as_a_method_of_each_instance():
    for model in 2 * [Model(1.0), Model(2.0)]:
        assert model.compiled(X) == 9 * model.scale
        assert_allclose(model.slope(X), 3 * X**2 * model.scale)


def test_importing_loads_no_optional_library():
    heavy = {"cupy", "dask", "distributed", "graphviz", "jax", "llvmlite", "scipy", "torch", "tqdm"}
    code = "import sys, autodiff.bridges, autodiff.distributed; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "autodiff" in loaded
    assert heavy.isdisjoint(loaded)


TYPED = """
import autodiff as ad

def f(x: float, *, name: str = "") -> float: ...

class Model:
    @ad.jit
    def loss(self, x: float) -> float: ...

right: float = ad.jit(f)(1.0, name="a") + Model().loss(1.0)
value, slope = ad.jit(ad.value_and_grad(f))(1.0)
result: str = ad.jit(f)(1.0)  # wrong
ad.jit(f)("text")  # wrong
ad.jit(f, strict=True)(1.0, name=2)  # wrong
ad.grad(f)("text")  # wrong
ad.jit(ad.grad(f))(1.0, nome="a")  # wrong
ad.value_and_grad(f)()  # wrong
ad.hessian(f)("text")  # wrong
Model().loss("text")  # wrong
"""


def test_a_users_types_survive_the_transforms(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(TYPED)
    options = ["--disable-error-code=empty-body", "--config-file", ROOT / "pyproject.toml"]
    # mypy treats PYTHONPATH as installed packages, which it reads only if they have py.typed.
    run = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "user.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    flagged = {int(n) for n in re.findall(r"^user.py:(\d+): error", run.stdout, re.MULTILINE)}
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, run.stdout


@pytest.mark.parametrize("transform", [ad.grad, ad.value_and_grad, ad.hessian, ad.numeric_gradient])
@pytest.mark.parametrize("point", [X, 1.0, {"w": X}])
def test_a_point_in_the_place_of_argnums_is_refused_at_once(transform, point):
    with pytest.raises(ad.AutodiffError, match=r"ad.grad\(f\)\(x\)"):
        transform(cubes, point)
