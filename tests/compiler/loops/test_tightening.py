"""Loops whose checks are proved away, and whose matrices are transposed, against plain Python."""

import random
import runpy
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autodiff as ad
from autodiff.codegen.loops.steps import walk
from autodiff.compiler.loops import capture, tightening

ROWS, COLUMNS = 18, 20
RANGES = ("18", "i", "i + 1", "i, 18", "i + 1, 18", "17, i, -1", "0, i, 2", "i // 2, i", "n[i]")
PLACES = ("i", "j", "j", "17 - j", "j - 1", "i - j", "-1 - j", "(i + j) % 18", "(i + j) // 2")
PLACES += ("min(j + 2, 17)", "max(j - 3, 0)", "i * j // 17", "n[j]", "n[i] - j", "3")
RISKY_PLACES = ("j + 1", "i + j", "2 * j", "j - 19", "n[j] + 2")
SLICES = (":j", "j:", "j : i + 1", "i + 1 :", "j - 2 : j + 9", "-j:", ": i - j", "j::-1", "1:j:3")
SLICES += ("n[j] : n[i]", "j + 5 :", ":")


def text(seed):
    rng = random.Random(seed)
    place = lambda: rng.choice(RISKY_PLACES if rng.random() < 0.02 else PLACES)

    def statement():
        cut, (x, y) = rng.choice(SLICES), rng.choices(("a", "b", "FIXED"), k=2)
        column = lambda x: f"{x}[{cut}, {place()}]"
        return rng.choice(
            [
                f"total += np.sin({column(x)} @ {column(y)})",
                f"total += np.sum({x}[{place()}, {cut}] ** 2)",
                f"{column('b')} += 0.01 * {column(x)} * {y}[{place()}, {place()}]",
                f"b[{place()}, {place()}] = 0.1 * np.sum({column(x)}[::-1] * {column(y)})",
                f"b[{place()}, :] += 0.01 * np.tanh({column(x)} @ {y}[{cut}, :])",
                f"for k in range(j): total += {x}[k, {place()}] * {y}[j - k, {place()}]",
                f"if j > 2: total += {x}[j - 3, {place()}] * b.ravel()[19 * i + j]",
            ]
        )

    lines = ["import numpy as np", "FIXED = np.cos(np.arange(360.0)).reshape(18, 20)"]
    lines += ["def f(a, n):", "    b, total = a * 0.5, 0.0", "    for i in range(18):"]
    lines += [f"        for j in range({rng.choice(RANGES)}):"]
    lines += [" " * 12 + statement() for _ in range(3)]
    return "\n".join([*lines, "    return total + np.sum(np.sin(b))\n"])


def outcome(f, *args):
    try:
        return f(*args)
    except IndexError as error:
        return str(error)


def check(path, seed):
    path.write_text(text(seed), "utf-8")
    f, rng = runpy.run_path(str(path))["f"], np.random.default_rng(seed)
    compiled = ad.jit(ad.value_and_grad(f))
    for _ in range(2):
        args = rng.uniform(-0.5, 0.5, (ROWS, COLUMNS)), rng.integers(-2, ROWS - 1, ROWS)
        with warnings.catch_warnings(action="ignore", category=ad.JitWarning):
            want, got = outcome(f, *args), outcome(compiled, *args)
        if type(want) is str:
            assert got == want
        else:
            np.testing.assert_allclose(got[0], want, rtol=1e-9)
            np.testing.assert_allclose(got[1], ad.grad(f)(*args), rtol=1e-7, atol=1e-9)


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_random_subscripts(tmp_path_factory, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tightening, "_LEAST_WALKS", -1000)  # any strided walk transposes
        check(tmp_path_factory.mktemp("program") / "program.py", seed)


def by_columns(a):
    b = a.copy()
    for i in range(len(a)):
        for j in range(a.shape[1]):
            b[i, j] += a[i + 1 :, i] @ b[i + 1 :, j]
    return np.sum(b**2)


@pytest.fixture
def results(monkeypatch):
    found = []
    watched = lambda routine: found.append(tightening.tightened(routine)) or found[-1]
    monkeypatch.setattr(capture, "tightened", watched)
    return found


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(40, 40), (40, 50)])
def test_columns_need_no_check_and_become_rows(results, shape, dtype):
    a = np.random.default_rng(0).normal(0, 0.1, shape).astype(dtype)
    gradient, want = ad.jit(ad.grad(by_columns), strict=True)(a), ad.grad(by_columns)(a)
    assert gradient.dtype == dtype
    np.testing.assert_allclose(gradient, want, atol=100 * np.finfo(dtype).eps)
    (result,) = results
    assert shape[1] in result.widths
    assert not any(x.kind == "check" for x in walk(result.routine.body))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda a: ad.jvp(f, (a,), (a * a,))[1],
        lambda f: lambda a: ad.hvp(f, (a,), (a * a,)),
        lambda f: lambda a: ad.vmap(ad.grad(f))(np.stack([a, 2 * a])),
    ],
)
def test_a_transposed_input_under_other_transforms(transform):
    a = np.random.default_rng(0).normal(0, 0.1, (24, 30)).T.copy().T
    f = transform(by_columns)
    np.testing.assert_allclose(ad.jit(f, strict=True)(a), f(a), rtol=1e-9, atol=1e-12)


def test_an_integer_that_wraps_around_is_not_reasoned_about():
    def f(x, n):
        for i in range(40):
            x = x * 1.01 if n[i] + 1 > n[i] else x * 0.5
        return x

    n = np.arange(40)
    compiled = ad.jit(f)
    assert compiled(1.0, n) == f(1.0, n)
    n[7] = np.iinfo(n.dtype).max
    with np.errstate(over="ignore"):
        assert compiled(1.0, n) == f(1.0, n)
