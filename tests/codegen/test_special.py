"""Special functions in kernels, against mpmath, and against SciPy at their edges."""

import itertools
import warnings

import mpmath
import numpy as np
import pytest
import scipy.special as sc

import autodiff as ad
from autodiff.codegen.passes.special import QUIET, ufunc_of

rng = np.random.default_rng(0)
POSITIVE = np.concatenate(
    [rng.uniform(0, 3, 400), rng.uniform(3, 14, 200), np.geomspace(1e-9, 1e9, 60)]
)
SIGNED = np.concatenate([rng.uniform(-1, 1, 200), rng.uniform(-6, 6, 300), rng.uniform(6, 26, 100)])
EDGES = np.array(
    [
        0,
        -0.0,
        1,
        2,
        -1,
        -2.5,
        0.5,
        1e-310,
        1e-120,
        1e120,
        1e308,
        -40,
        -1e200,
        np.inf,
        -np.inf,
        np.nan,
    ]
)
trigamma = ad.grad(lambda x: np.sum(sc.psi(x)))
GENERATED = {
    "erf": (sc.erf, mpmath.erf, SIGNED),
    "erfc": (sc.erfc, mpmath.erfc, SIGNED),
    "erfcx": (sc.erfcx, lambda x: mpmath.exp(x * x) * mpmath.erfc(x), np.append(SIGNED, POSITIVE)),
    "i0e": (sc.i0e, lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), np.append(SIGNED, 1e6)),
    "i1e": (sc.i1e, lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), np.append(SIGNED, 1e6)),
    "logit": (sc.logit, lambda x: mpmath.log(x / (1 - x)), POSITIVE[POSITIVE < 1]),
    "gammaln": (sc.gammaln, mpmath.loggamma, POSITIVE),
    "psi": (sc.psi, mpmath.digamma, np.append(POSITIVE, 1.4616321449683622)),
    "trigamma": (trigamma, lambda x: mpmath.psi(1, x), POSITIVE[::4]),
}


def compiled(f):
    return ad.jit(lambda *args: f(*args), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", GENERATED)
def test_within_8_ulp(name, dtype):
    f, reference, x = GENERATED[name]
    with mpmath.workdps(50):
        want = np.array([float(reference(mpmath.mpf(float(v)))) for v in x.astype(dtype)])
    got = (fast := compiled(f))(x.astype(dtype))
    assert "call " not in fast.explain().replace("call(s)", "")
    assert np.max(np.abs(got - want) / np.spacing(np.abs(want).astype(dtype))) <= 8


@pytest.mark.parametrize(
    "f", [*(f for f, _, _ in GENERATED.values()), sc.log_ndtr, sc.log_expit, sc.entr]
)
def test_edges(f):
    x = np.concatenate([EDGES, SIGNED, -POSITIVE[POSITIVE < 1e3]])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(f)(x), f(x), rtol=2e-13, atol=1e-300)


def test_exact_values():
    assert not compiled(sc.gammaln)(np.array([1.0, 2.0])).any()
    x = np.array([0, 40, -40.0])
    np.testing.assert_array_equal(
        compiled(lambda x: [sc.erf(x), sc.ndtr(x)])(x), [[0, 1, -1], [0.5, 1, 0]]
    )


@pytest.mark.parametrize("f", [sc.xlogy, sc.xlog1py])
def test_a_weight_of_zero(f):
    np.testing.assert_allclose(
        compiled(f)(EDGES[:, None], EDGES), f(EDGES[:, None], EDGES), 1e-13, 1e-300
    )


@pytest.mark.parametrize("name", [f"{module}.{name}" for module in QUIET for name in QUIET[module]])
def test_loops_that_kernels_call_are_quiet_and_give_the_same_bits(name):
    ufunc = ufunc_of(name)
    is_for_floats = "d" * ufunc.nin + "->d" in ufunc.types
    edges = (
        EDGES[np.abs(EDGES) != 1e308] if is_for_floats else np.array([0, 1, -1, 7, 70, -(2**63)])
    )
    args = [np.array(x) for x in zip(*itertools.product(edges, repeat=ufunc.nin))]
    with warnings.catch_warnings(action="error"), np.errstate(all="ignore"):
        want = ufunc(*args)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(compiled(ufunc)(*args), want)


def test_scipys_own_error_settings_hold():
    f = ad.jit(lambda x: sc.gammaln(x))
    x = np.append(np.ones(100_000), 0)  # the pole falls to another thread
    assert f(x)[-1] == f(x)[-1] == np.inf
    with sc.errstate(singular="raise"), warnings.catch_warnings(action="ignore"):
        f(x + 1)
        with pytest.raises(sc.SpecialFunctionError):
            f(x)
