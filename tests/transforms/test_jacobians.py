import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

MODES = [None, "forward", "reverse"]
rng = np.random.default_rng(0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rows, columns", [(1, 1), (3, 3), (2, 9), (9, 2), (0, 2), (2, 0)])
def test_matches_closed_form(mode, rows, columns):
    a, x = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    found = ad.jacobian(lambda x: np.sin(a @ x), mode=mode)(x)
    assert found.shape == (rows, columns) and found.flags.writeable
    assert_allclose(found, np.cos(a @ x)[:, None] * a)


@pytest.mark.parametrize("mode", MODES)
def test_nests_inputs_inside_outputs(mode):
    def f(p, s):
        return {"scaled": p["w"] * s, "rest": (np.sum(p["w"]), np.ones(2))}, s + 1

    w = rng.normal(size=(2, 3))
    found, aux = ad.jacobian(f, (0, 1), has_aux=True, mode=mode)({"w": w}, 2.0)
    assert aux == 3
    assert_allclose(found["scaled"][0]["w"], 2 * np.eye(6).reshape(2, 3, 2, 3))
    assert_allclose(found["scaled"][1], w)
    assert_array_equal(found["rest"][0][0]["w"], np.ones((2, 3)))
    assert_array_equal(found["rest"][1][0]["w"], np.zeros((2, 2, 3)), strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("copies", [1, 5])
def test_complex_values(mode, copies):
    ones, z = np.ones(copies), 1 + 2j
    assert_allclose(ad.jacobian(lambda x: np.exp(1j * x) * ones, mode=mode)(0.0), 1j * ones)
    assert_allclose(ad.jacobian(lambda z: np.abs(z) ** 2 * ones, mode=mode)(z), 2 * z * ones)
    square = lambda z: z * z * ones
    assert_allclose(ad.jacobian(square, holomorphic=True, mode=mode)(z), 2 * z * ones)
    with pytest.raises(ad.AutodiffError, match="holomorphic"):
        ad.jacobian(square, mode=mode)(z)


@pytest.mark.parametrize("mode", MODES)
def test_keeps_float32(mode):
    f = lambda x: np.concatenate([x, x * x, x])
    assert ad.jacobian(f, mode=mode)(np.ones(2, np.float32)).dtype == np.float32


@pytest.mark.parametrize("mode", MODES)
def test_runs_the_function_once(mode):
    draws = np.random.default_rng(1)
    found = ad.jacobian(lambda x: x * draws.normal(size=9), mode=mode)(1.0)
    assert_array_equal(found, np.random.default_rng(1).normal(size=9))


def test_direction_follows_the_shape():
    t = np.linspace(0, 1, 200_000)  # the wrong direction would take 200,000 passes
    assert_allclose(ad.jacobian(lambda p: p[0] * t + p[1])(np.ones(2))[:, 0], t)
    assert_allclose(ad.jacobian(lambda x: np.sum(x * t) * np.ones(2))(t)[1], t)


def test_many_rows_go_in_several_batches():
    x = rng.normal(size=1500)
    assert_allclose(ad.jacobian(np.sin)(x), np.diag(np.cos(x)))


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_pole_stays_in_its_own_entry(copies):
    found = ad.jacobian(lambda x: np.concatenate([np.sqrt(x)] * copies))(np.array([0.0, 4.0]))
    assert_array_equal(found, [[np.inf, 0], [0, 0.25]] * copies)


@pytest.mark.parametrize("copies", [1, 3])
def test_rule_that_needs_plain_numbers(copies):
    @ad.custom_gradient
    def double(x):
        return 2 * x, lambda g: np.array([2 * float(entry) for entry in g])

    found = ad.jacobian(lambda x: np.concatenate([double(x)] * copies))(np.ones(2))
    assert_array_equal(found, [[2, 0], [0, 2]] * copies)


def test_hessian_and_hvp():
    a, x, v = rng.normal(size=(3, 3)), rng.normal(size=3), rng.normal(size=3)
    f = lambda x: x @ a @ x + np.sum(np.exp(x))
    want = a + a.T + np.diag(np.exp(x))
    assert_allclose(ad.hessian(f)(x), want)
    assert_allclose(ad.hvp(f, (x,), (v,)), want @ v)
    assert ad.hessian(lambda x: x**3)(2.0) == 12
    assert ad.hvp(lambda a, b: a * a * b, (2.0, 3.0), (1.0, 0.0)) == (6, 4)
    assert ad.hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_tape_jacobian_answers_once():
    with ad.Tape() as tape:
        x = tape.watch(np.array([1.0, 2.0]))
        y = x * x
        z = 3 * y
    by_x, by_y = tape.jacobian(z, [x, y])
    assert_array_equal(by_x, np.diag([6, 12]))
    assert_array_equal(by_y, 3 * np.eye(2))
    with pytest.raises(ad.AutodiffError, match="persistent"):
        tape.jacobian(z, x)


def test_tape_jacobian_under_another_tape():
    with ad.Tape() as outer:
        x = outer.watch(np.array([1.0, 2.0]))
        with ad.Tape() as inner:
            w = inner.watch(x)
            y = w**3
        total = np.sum(inner.jacobian(y, w))
    assert_allclose(outer.gradient(total, x), [6, 12])
