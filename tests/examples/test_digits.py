"""The demo learns."""

import pytest

pytest.importorskip("sklearn")

from examples import digits


def test_reaches_95_percent_on_held_out_digits(capsys):
    assert digits.main(epochs=15) >= 0.95
    assert "us compiled" in capsys.readouterr().out
