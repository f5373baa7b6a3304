"""The rarer elementwise functions, and polynomials."""

import numpy as np
from numpy.polynomial import polynomial

from . import Sample, complex_, invertible, positive, real

# Older NumPy runs its own body, which takes no device array.
NO_DISPATCH = not isinstance(polynomial.polyval2d, type(np.sum))

SAMPLES = {
    "Ldexp": [Sample(lambda x: np.ldexp(x, np.argsort(x) - 1), real(3))],
    "Exponent": [Sample(np.frexp, real(3))],
    "NextAfter": [Sample(np.nextafter, real(3), real(3))],
    "Round": [Sample(lambda x: x * np.round(x, 1) + np.trunc(x), real(3))],
    "BesselI": [Sample(np.i0, real(4, low=-5, high=5))],
    "np.deg2rad": [Sample(lambda x: (np.deg2rad(x), np.degrees(x), np.fabs(x)), real(3))],
    "np.float_power": [Sample(np.float_power, positive(3), real(3))],
    "np.heaviside": [Sample(lambda x: np.heaviside(np.trunc(x), x), real(4))],
    "np.modf": [Sample(np.modf, real(3))],
    "np.divmod": [Sample(np.divmod, real(3), positive(3))],
    "np.sign": [Sample(lambda z: (np.sign(z), np.angle(z, deg=True)), complex_(3))],
    "np.real_if_close": [Sample(lambda x: np.real_if_close(x + 0j), real(3), branches=True)],
    "np.emath.sqrt": [
        Sample(lambda x: (np.emath.sqrt(x), np.emath.log(x)), real(4), branches=True)
    ],
    "np.polyval": [Sample(np.polyval, real(3), real(2))],
    "np.polyadd": [Sample(lambda p, q: (np.polyadd(p, q), np.polysub(q, p)), real(3), real(2))],
    "np.polymul": [Sample(np.polymul, real(3), real(2))],
    "np.polydiv": [Sample(np.polydiv, real(4), positive(2))],
    "np.polyder": [Sample(lambda p: (np.polyder(p, 2), np.polyint(p, 2, p[:2])), real(4))],
    "np.poly": [Sample(np.poly, real(3)), Sample(np.poly, invertible(3, 3))],
    "np.roots": [Sample(lambda p: np.sort(np.roots(p)), real(3) / 4 + [3, 0, -6], branches=True)],
    "np.vander": [Sample(np.vander, real(3))],
    "np.polyfit": [Sample(lambda x, y, w: np.polyfit(x, y, 1, w=w), real(4), real(4), positive(4))],
    "np.polynomial.polyval2d": [
        Sample(polynomial.polyval2d, real(2), real(2), real(2, 3), host_only=NO_DISPATCH),
        Sample(polynomial.polygrid2d, real(2), real(3), real(2, 2), host_only=NO_DISPATCH),
    ],
}
