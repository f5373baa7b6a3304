import numpy as np

from examples import heat_equation as example


def test_recovers_the_parameters(capsys):
    example.main()
    rows = capsys.readouterr().out.splitlines()[1:-1]
    found = [float(row.split()[-1]) for row in rows]
    np.testing.assert_allclose(found, example.TRUTH, rtol=0.03)
