import numpy as np

from gradients.selection import clip, relu

from . import Sample, complex_, real


def choice(function):
    return [Sample(function, real(2, 1), real(4)), Sample(lambda x: function(x, 0.0), real(2, 3))]


SAMPLES = {
    "Where": [
        Sample(lambda c, a, b: np.where(c > 0, a, b), real(2, 3), real(3), real(2, 1)),
        Sample(lambda a, b: np.where(a > 0, np.sin(a), b), real(4), complex_(4)),
        Sample(lambda x: np.where(x > 0, x, 0.0), real(4)),
    ],
    "Maximum": choice(np.maximum),
    "Minimum": choice(np.minimum),
    "Fmax": [*choice(np.fmax), Sample(lambda x: np.fmax(x, np.nan), real(2))],
    "Fmin": [*choice(np.fmin), Sample(lambda x: np.fmin(np.nan, x), real(2))],
    "Clip": [Sample(clip, real(2, 4), real(4, low=-1, high=-0.5), real(2, 1, low=0.5, high=1))],
    "Relu": [Sample(relu, real(2, 3))],
}
