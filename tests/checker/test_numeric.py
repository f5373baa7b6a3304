import math

import numpy as np
import pytest
import tqdm.auto
from numpy.testing import assert_allclose

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (math.exp, 1.0, math.e),
        (math.exp, 0.0, 1.0),
        (math.exp, -1e-30, 1.0),
        (math.exp, 200.0, math.exp(200)),
        (math.log, 1e-200, 1e200),
        (math.sin, 1e6, math.cos(1e6)),
        (math.asin, 0.9999, 1 / math.sqrt(1 - 0.9999**2)),
        (lambda x: math.sqrt(x) ** 2 + x * x, 0.0, 1.0),
        (abs, -1e-12, -1.0),
        (lambda x: abs(x - 1), 1.0001, 1.0),
    ],
)
def test_slopes_without_a_chosen_step(f, x, slope):
    assert ad.numeric_gradient(f)(x) == pytest.approx(slope, rel=1e-7)


def test_nesting_dtype_and_order_of_argnums():
    def f(params, power, z, *, gain):
        return {"a": gain * params["w"] ** power, "b": [params["b"] * np.abs(z) ** 2]}

    w = np.array([[1, 2], [3, 4]], np.float32).T
    by_z, by_params = ad.numeric_gradient(f, (2, 0))({"w": w, "b": 3.0}, 2, 1 + 2j, gain=0.5)
    assert by_params["w"].dtype == np.float32
    assert_allclose(by_params["w"], w, rtol=1e-6)
    assert by_params["b"] == pytest.approx(5)
    assert by_z == pytest.approx(6 + 12j)


def test_arguments_never_change():
    def f(x):
        x *= x
        return np.sum(x)

    x = np.array([1.0, 2.0])
    assert_allclose(ad.numeric_gradient(f)(x), [2, 4])
    assert x.tolist() == [1, 2]


def test_refusals():
    with pytest.raises(TypeError, match=r"args\[0\]\['n'\]"):
        ad.numeric_gradient(lambda p: p["x"] * p["n"])({"x": 1.0, "n": 2})
    with pytest.raises(TypeError, match="traced"):
        ad.grad(ad.numeric_gradient(np.sin))(1.0)
    rng = np.random.default_rng(0)
    with pytest.raises(ad.GradientCheckError, match="random"):
        ad.numeric_gradient(lambda x: x * rng.normal())(1.0)


def test_only_long_runs_show_progress(monkeypatch, capsys):
    ad.numeric_gradient(np.sum)(np.ones(3))
    assert not capsys.readouterr().err
    bar = tqdm.auto.tqdm
    monkeypatch.setattr(tqdm.auto, "tqdm", lambda *a, **options: bar(*a, **options | {"delay": 0}))
    ad.numeric_gradient(np.sum)(np.ones(3))
    assert "0/3" in capsys.readouterr().err


# The traced value is the point, another argument, or in the function's closure.
each_way_in = pytest.mark.parametrize(
    "slope",
    [
        ad.numeric_gradient(lambda x: x * x),
        lambda a: ad.numeric_gradient(lambda x, a: 2 * a * x)(1.0, a),
        lambda a: ad.numeric_gradient(lambda x: 2 * a * x)(1.0),
    ],
)


@each_way_in
def test_follows_its_arguments_under_jit(slope):
    compiled = ad.jit(slope)
    with pytest.warns(ad.JitWarning):
        assert_allclose([compiled(np.float64(a)) for a in (1, 2, 3, 1)], [2, 4, 6, 2])


@each_way_in
def test_is_refused_under_grad_and_vmap(slope):
    with pytest.raises(ad.AutodiffError, match="traced"):
        ad.grad(slope)(1.0)
    with pytest.raises(ad.AutodiffError, match="vmap"):
        ad.vmap(slope)(np.arange(2.0))
