"""The gamma regression against scikit-learn's fit and the closed-form information matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

linear_model = pytest.importorskip("sklearn.linear_model")
special = pytest.importorskip("scipy.special")
example = pytest.importorskip("examples.maximum_likelihood", exc_type=ModuleNotFoundError)


def test_estimates_and_standard_errors():
    _, x, y = example.load()
    theta, errors = example.fit(x, y)
    reference = linear_model.GammaRegressor(
        alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-12
    )
    assert_allclose(theta[:-1], reference.fit(x, y).coef_, atol=1e-5)
    shape, ratio = np.exp(theta[-1]), y / np.exp(x @ theta[:-1])
    assert_allclose(errors[:-1] ** 2, np.diag(np.linalg.inv(shape * (x.T * ratio) @ x)), rtol=1e-5)
    information = len(y) * (shape**2 * special.polygamma(1, shape) - shape)
    assert_allclose(errors[-1] ** -2, information, rtol=1e-5)


def test_writes_its_table_and_picture(tmp_path, capsys):
    example.main(tmp_path / "fit.png")
    assert "bmi" in capsys.readouterr().out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
