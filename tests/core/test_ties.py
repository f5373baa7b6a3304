"""Branches on exact equality: refused if a move would break the tie, and left alone if not."""

import functools
import logging
import sys
import warnings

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


def by_flag_twice(x):
    is_off = x[0] == 0
    y = 0.0 if is_off else x[0] * x[0]
    return y if is_off else y + x[0]


def by_a_log_of_its_own(x):
    terms = [x[1]]
    log = lambda y: terms.append(y)
    if x[0] != 0:
        log(x[0])
    return sum(terms)


def by_loop(x):
    return sum(w * v for w, v in zip(x, [3.0, 4.0]) if w)


@each_transform
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[1] if x[0] == 0 else x[1] + x[0],
        lambda x: x[1] + x[0] if x[0] != 0 else x[1],
        lambda x: 9.0 + x[0] if x[1] == 2 else 3.0 ** x[1] + x[0],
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
        lambda x: x[1] if np.mean(x == 0) > 0.2 else x.sum(),
        lambda x: x[1] if 100 * np.sum(x == 0) / len(x) > 20 else x.sum(),
        lambda x: x[1] if np.isin(x, [0, 7]).any() else x.sum(),
        lambda x: x[1] if np.isin(2.0, x) else x.sum(),
        lambda x: x[1] if (x + [2, 0]).max() == (x + [2, 0]).min() else x.sum(),
        lambda x: x[1] if np.ptp(x + [2, 0]) == 0 else x.sum(),
        lambda x: x[1] * x[0] if x[0] != 0 else 0.0,
        by_flag,
        by_flag_twice,
        by_a_log_of_its_own,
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


def penalised(x):
    loss, w = x[1], x[:1]
    if w.any():
        loss += 0.1 * w @ w
    for v in w:
        if v == 0:
            continue
        loss = loss + np.sin(v) ** 2
    return loss + (np.sum(w**3) if x[0] != 0 else 0.0)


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
        (penalised, [0, 1]),
        (lambda x: 9.0 * x[0] if x[1] == 2 else 3.0 ** x[1] * x[0], [9, 0]),
        (lambda x: x[1] * np.mean(x == 0), [0, 0.5]),
        (lambda x: x[1] if np.ptp(x[1] * np.ones(3)) == 0 else x[0], [0, 1]),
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


def test_arms_that_agree_in_slope_may_differ_in_curvature():
    with pytest.raises(ad.AutodiffError, match="exactly"):
        ad.hessian(penalised)(np.array([0.0, 2.0]))


class Reporting:
    log = logging.getLogger(__name__)

    def __call__(self, x, verbose=True):
        if np.any(x == 0) and verbose:
            print(f"{np.sum(x == 0)} of {len(x)} are 0, beside {x.max():.1f}", flush=True)
        if x[0] == 0 or x[1] == 0:
            warnings.warn("a weight is 0", RuntimeWarning, stacklevel=2)
        else:
            sys.stdout.write("none is 0")
        for i, v in enumerate(x):
            if not v:
                self.log.warning("weight %d is 0", i)
                logging.getLogger("fit").info("it was %s", "first" if i == 0 else "later")
        return x @ x


@pytest.mark.parametrize("transform", [ad.grad, forward, ad.hessian])
def test_a_branch_that_only_reports_is_left_alone(transform, capsys):
    with pytest.warns(RuntimeWarning, match="a weight is 0"):
        got = transform(Reporting())(np.array([0.0, 2.0]))
    assert got.tolist() == ([[2, 0], [0, 2]] if transform is ad.hessian else [0, 4])
    assert "1 of 2 are 0" in capsys.readouterr().out
