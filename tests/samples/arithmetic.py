import numpy as np

from gradients.arithmetic import length

from . import Sample, complex_, positive, real


def unary(function, domain=real):
    return [Sample(function, domain(2, 3)), Sample(function, complex_(3))]


def binary(function):
    return [
        Sample(function, real(2, 1), positive(3)),
        Sample(function, complex_(3), positive()),
        Sample(function, real(3), complex_(2, 3)),
        Sample(lambda x: function(2.5, function(x, 3)), positive(3)),
    ]


SAMPLES = {
    "Length": [Sample(length, positive(3))],
    "Add": binary(np.add),
    "Sub": binary(np.subtract),
    "Mul": [*binary(np.multiply), Sample(lambda x: x * x, real(3))],
    "Div": binary(np.divide),
    "Neg": unary(np.negative),
    "Pos": unary(np.positive),
    "Reciprocal": unary(np.reciprocal, positive),
    "Square": unary(np.square),
    "Sqrt": unary(np.sqrt, positive),
    "Cbrt": [Sample(np.cbrt, positive(3) * [1, -1, 1])],
    "Mod": [Sample(np.remainder, np.array([[5.3], [-4.4]]), np.array([1.5, -2.0, 0.8]))],
    "Fmod": [Sample(np.fmod, np.array([[5.3], [-4.4]]), np.array([1.5, -2.0, 0.8]))],
    "Pow": [
        Sample(np.power, positive(2, 1), real(3)),
        Sample(np.power, complex_(3), complex_(3)),
        Sample(lambda x: [x**0, x**1, x**2, x**3, x**4, x**-1], positive(3) * [1, -1, 1]),
        Sample(lambda x: [x**0.5, x**-1.5, 2**x], positive(3)),
        Sample(lambda x: x ** np.arange(4), real(2, 1), host_only=True),
    ],
    "Abs": unary(np.abs),
    "Hypot": [Sample(np.hypot, real(2, 1), real(3))],
    "CopySign": [Sample(np.copysign, real(2, 1), real(4))],
    "Real": unary(np.real),
    "Imag": unary(np.imag),
    "Conj": unary(np.conj),
}
