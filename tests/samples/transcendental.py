import numpy as np

from gradients.transcendental import sech_squared, sigmoid

from . import Sample, complex_, real


def within(function, low=-2.0, high=2.0):
    return [Sample(function, real(2, 3, low=low, high=high)), Sample(function, complex_(2) / 2)]


SAMPLES = {
    "Exp": within(np.exp),
    "Exp2": within(np.exp2),
    "Expm1": within(np.expm1),
    "Log": within(np.log, 0.2),
    "Log2": within(np.log2, 0.2),
    "Log10": within(np.log10, 0.2),
    "Log1p": within(np.log1p, -0.8),
    "Sigmoid": [Sample(sigmoid, real(2, 3))],
    "LogAddExp": [Sample(np.logaddexp, real(2, 1), real(3))],
    "LogAddExp2": [Sample(np.logaddexp2, real(2, 1), real(3))],
    "Sin": within(np.sin),
    "Cos": within(np.cos),
    "Tan": within(np.tan, -1.2, 1.2),
    "Arcsin": within(np.arcsin, -0.9, 0.9),
    "Arccos": within(np.arccos, -0.9, 0.9),
    "Arctan": within(np.arctan),
    "Arctan2": [Sample(np.arctan2, real(2, 1), real(4))],
    "Sinh": within(np.sinh),
    "Cosh": within(np.cosh),
    "Tanh": within(np.tanh),
    "SechSquared": within(sech_squared),
    "Arcsinh": within(np.arcsinh),
    "Arccosh": within(np.arccosh, 1.2, 3.0),
    "Arctanh": within(np.arctanh, -0.9, 0.9),
}
