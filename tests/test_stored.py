"""Pickles that released versions made load and run."""

import pickle
from pathlib import Path

import numpy as np
import pytest

X = np.array([1.0, 4.0])
EXPECTED = {
    "grad": 3 * X**2,
    "value_and_grad": [65, *(3 * X**2)],
    "registry": 3 * X**2,
    "jacobian": np.diag(np.cos(X)),
    "hessian": np.diag(6 * X),
    "vmap": np.cos(X),
    "checkpoint": 3 * X**2,
    "custom_gradient": 5 * np.eye(2),
    "primitive": X**3,
    "implicit_root": np.diag(0.5 / np.sqrt(X)),
    "while_loop": 4 * np.eye(2),
    "numeric_gradient": 3 * X**2,
    "jit": 3 * X**2,
    "nn": np.eye(2),
    "stop_gradient": np.zeros((2, 2)),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1(name):
    functions = pickle.loads((Path(__file__).parent / "stored" / "format1.pickle").read_bytes())
    got = functions[name](X)
    np.testing.assert_allclose(
        np.hstack([got[0], *got[1]]) if type(got) is tuple else got, EXPECTED[name]
    )
