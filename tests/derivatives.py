"""First and second derivatives by every route, for tests of special points."""

import numpy as np

import autodiff as ad

MODES = ("reverse", "forward")


def gradients(f, x):
    """By route: in both modes, and compiled."""
    found = {mode: ad.jacobian(f, mode=mode)(x) for mode in MODES}
    compiled = ad.jit(ad.grad(f))
    compiled(x)
    return found | {"jit": compiled(x)}


def hessians(f, x):
    """By route: each mode over each mode."""
    return {
        f"{outer} over {inner}": ad.jacobian(ad.jacobian(f, mode=inner), mode=outer)(x)
        for outer in MODES
        for inner in MODES
    }


def assert_right(routes, want, rtol=1e-9, atol=0.0):
    for route, got in routes.items():
        np.testing.assert_allclose(got, want, rtol, atol, equal_nan=False, err_msg=route)


def assert_right_or_nan(routes, want, rtol=1e-7, atol=1e-9):
    known = {route: np.where(np.isnan(got), want, got) for route, got in routes.items()}
    assert_right(known, want, rtol, atol)


def differences(f, x, step=1e-5):
    """The Jacobian by central differences, with the axes of `x` last."""
    units = np.eye(x.size).reshape(x.size, *x.shape)
    slopes = [(f(x + step * unit) - f(x - step * unit)) / (2 * step) for unit in units]
    return np.stack(slopes, axis=-1).reshape(*np.shape(slopes[0]), *x.shape)


def second_differences(f, x):
    return differences(lambda x: differences(f, x, 1e-4), x, 1e-4)
