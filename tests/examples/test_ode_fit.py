"""The epidemic's fit against the truth, and its covariance against Fisher's information."""

import numpy as np
import pytest
from derivatives import differences

example = pytest.importorskip("examples.ode_fit", exc_type=ModuleNotFoundError)


@pytest.mark.filterwarnings("error::autodiff.JitWarning")
def test_estimates_and_standard_errors():
    theta, covariance = example.fit(example.observe())
    errors = np.sqrt(np.diag(covariance))
    assert np.all(np.abs(theta - np.log(example.TRUTH)) < 3 * errors)
    slopes = differences(example.simulate, theta, 1e-3)
    information = slopes.T / example.simulate(theta) @ slopes
    np.testing.assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(information))), rtol=0.05)


def test_writes_its_table_and_picture(tmp_path, capsys):
    example.main(tmp_path / "fit.png")
    assert "recovery rate" in capsys.readouterr().out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
