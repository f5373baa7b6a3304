import math

import numpy as np

from gradients import scalars

from . import Sample, positive, real

POINTS = np.array([-2.3, -0.6, 0.4, 1.7, 6.0])

SAMPLES = {
    "ComplexFrom": [Sample(scalars.complex_from, real(2, 3), real(3), host_only=True)],
    "MathErf": [Sample(scalars.erf, real(3), host_only=True)],
    "MathErfc": [Sample(scalars.erfc, real(3), host_only=True)],
    "MathGamma": [Sample(scalars.gamma, POINTS, host_only=True)],
    "MathLgamma": [Sample(scalars.lgamma, POINTS, host_only=True)],
    "MathPolygamma": [Sample(lambda x: scalars.polygamma(x, order=1), POINTS, host_only=True)],
    "MathRemainder": [Sample(scalars.remainder, 3 * real(3), positive(3), host_only=True)],
    "MathFsum": [Sample(scalars.fsum, real(2, 3), host_only=True)],
}
if hasattr(math, "fma"):
    SAMPLES["MathFma"] = [Sample(scalars.fma, real(3), real(3), real(3), host_only=True)]
