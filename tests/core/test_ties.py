"""Branches on exact equality: refused if a move would break the tie, and left alone if not."""

import functools

import numpy as np
import pytest

import autodiff as ad

forward = lambda f: ad.jacobian(f, mode="forward")
TRANSFORMS = {
    "grad": ad.grad,
    "forward": forward,
    "jit": lambda f: ad.jit(ad.grad(f), strict=True),
    "checkpoint": lambda f: ad.grad(ad.checkpoint(f)),
    "jacobian": lambda f: ad.jacobian(lambda x: f(x) * np.ones(9)),
}
each_transform = pytest.mark.parametrize("name", TRANSFORMS)


def by_flag(x):
    is_off = x[0] == 0
    return x[1] if is_off else x[1] + x[0]


def by_loop(x):
    return sum(w * v for w, v in zip(x, [3.0, 4.0]) if w)


@each_transform
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[1] if x[0] == 0 else x[1] + x[0],
        lambda x: x[1] + x[0] if x[0] != 0 else x[1],
        lambda x: 9.0 * x[0] if x[1] == 2 else 3.0 ** x[1] * x[0],
        lambda x: 4.0 + x[0] if x[1] in (1, 2) else x[1] ** 2 + x[0],
        lambda x: x[1] if not x[:1].any() else x.sum(),
        lambda x: x[1] if not np.all(x) else x.sum(),
        lambda x: x[1] if np.any((x == 0) | (x > 5)) else x.sum(),
        lambda x: x[1] if np.sum(x == 0) > 0 else x.sum(),
        lambda x: x[1] if np.array_equal(x, [0, 2]) else x.sum(),
        lambda x: x[1] if np.linalg.norm(x[:1]) == 0 else x.sum(),
        lambda x: x[1] if abs(x[0]) == 0 else x.sum(),
        lambda x: x[1] if np.sqrt(x[0] * x[0] + (x[1] - 2) ** 2) == 0 else x.sum(),
        lambda x: x[1] if x[0] + 2 == x[1] else x.sum(),
        lambda x: x[0] or x[1],
        lambda x: x[1] if np.allclose(x, [0, 2]) else x.sum(),
        lambda x: x[1] if np.count_nonzero(x) < 2 else x.sum(),
        lambda x: x[1] if np.sign(x[0]) == 0 else x.sum(),
        lambda x: [x.sum(), x[1]][int(x[0] == 0)],
        lambda x: x[1] if (x[0] == 0).item() else x.sum(),
        lambda x: sum(v for v, is_zero in zip(x, x == 0) if not is_zero),
        lambda x: x[1] if np.var(x + [2, 0]) == 0 else x.sum(),
        lambda x: x[1] if np.std(x + [2, 0]) == 0 else x.sum(),
        by_flag,
        by_loop,
    ],
)
def test_a_tie_that_a_move_breaks_is_refused(f, name):
    gradient = TRANSFORMS[name](f)
    gradient(np.array([0.5, 3.0]))
    with pytest.raises(ad.AutodiffError, match=r"(?s)equals something exactly.*test_ties\.py"):
        gradient(np.array([0.0, 2.0]))


def fixed_point(x):
    y, before = x[0] * 0, None
    while before is None or y != before:
        y, before = 0.5 * y + x[1], y
    return y


def newton_until_no_residual(x):
    y = x[1]
    while y * y - 2 * x[1] - 5 != 0:
        y = y - (y * y - 2 * x[1] - 5) / (2 * y)
    return y


def validated(x):
    assert x[0] == 0
    if x.sum() != 2 or x[1] not in (2, 3):
        raise ValueError("the weights must add up to 2")
    return x @ x


@each_transform
@pytest.mark.parametrize(
    ("f", "want"),
    [
        (fixed_point, [0, 2]),
        (newton_until_no_residual, [0, 1 / 3]),
        (validated, [0, 4]),
        (lambda x: x[1] if np.maximum(x[0] - 1, 0) == 0 else x[0], [0, 1]),
        (lambda x: x[1] if np.tanh(15 * x[1]) == 1 else x[0], [0, 1]),
        (lambda x: x[1] if np.exp(-400 * x[1]) == 0 else x[0], [0, 1]),
        (lambda x: x[1] if np.floor(x[1] + 0.5) == 2 else x[0], [0, 1]),
        (lambda x: x[1] if x[1] == x.max() else x[0], [0, 1]),
        (lambda x: x[1] if np.linalg.norm(x - x) == 0 else x[0], [0, 1]),
        (lambda x: x[1] if np.linalg.norm(x / np.linalg.norm(x)) == 1 else x[0], [0, 1]),
        (lambda x: x[1] if x.any() else x[0], [0, 1]),
        (lambda x: x[1] if x[0] <= 0 else x[0], [0, 1]),
        (lambda x: x[1] if ad.stop_gradient(x[0]) == 0 else x[0], [0, 1]),
        (lambda x: np.sum(np.where(x == 0, 0, x)), [0, 1]),
    ],
)
def test_a_tie_that_hides_nothing_is_left_alone(f, want, name):
    got = TRANSFORMS[name](f)(np.array([0.0, 2.0]))
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape))


def test_the_error_names_the_branch_among_many():
    def f(x):
        total = sum(v for v in x if v == v + 0)
        return total if x[2] == 3 else 2 * total

    with pytest.raises(ad.AutodiffError, match=r"if x\[2\] == 3"):
        ad.grad(f)(np.arange(1.0, 9))


def test_only_the_sources_asked_for_count():
    with ad.Tape(persistent=True) as tape:
        x, order = tape.watch((3.0, 2.0))
        y = x * x if order == 2 else x**order
    assert tape.gradient(y, x) == 6
    with pytest.raises(ad.AutodiffError, match="exactly"):
        tape.gradient(y, order)


def test_an_outer_derivative_sees_a_tie_that_the_inner_does_not():
    f = lambda x, p: x * x if p == 2 else x**p
    with pytest.raises(ad.AutodiffError, match="exactly"):
        ad.grad(functools.partial(ad.grad(f), 3.0))(2.0)


def test_a_tests_result_can_be_written():
    def f(x):
        signs, is_zero = np.sign(x), x == 0
        signs[is_zero] = 3
        is_zero[1] = True
        return np.sum(x * signs * is_zero)

    assert ad.grad(f)(np.array([0.0, -2.0, 1.0])).tolist() == [3, -1, 0]


def test_a_mask_is_a_plain_array_afterwards():
    _, mask = ad.grad(lambda x: (x.sum(), x == 0), has_aux=True)(np.array([0.0, 2.0]))
    assert type(mask) is np.ndarray and mask.tolist() == [True, False]
