"""Comparing a function that calls one of SciPy's solvers with its closed form."""

import numpy as np
from derivatives import MODES, assert_right, hessians

import autodiff as ad


def assert_first_order(f, exact, x, rtol=1e-6, atol=1e-7):
    """In both modes and under jit, where a second point must replay the first one's recording."""
    x = np.array(x, float)
    value, _ = ad.value_and_grad(f)(x)
    assert value == f(x)
    assert_right(
        {mode: ad.jacobian(f, mode=mode)(x) for mode in MODES}, ad.grad(exact)(x), rtol, atol
    )
    compiled = ad.jit(ad.value_and_grad(f), strict=True)
    compiled(x)
    moved = 1.01 * x + 0.001
    got, want = compiled(moved), ad.value_and_grad(exact)(moved)
    assert_right({"replayed": np.append(*got)}, np.append(*want), rtol, atol)
    return compiled


def assert_second_order(f, exact, x, rtol=1e-6, atol=1e-6):
    x = np.array(x, float)
    assert_right(hessians(f, x), ad.hessian(exact)(x), rtol, atol)
    compiled = ad.jit(ad.hessian(f), strict=True)
    compiled(x)
    assert_right({"replayed": compiled(1.01 * x)}, ad.hessian(exact)(1.01 * x), rtol, atol)


def recordings(compiled):
    return compiled.explain().count("recording ")
