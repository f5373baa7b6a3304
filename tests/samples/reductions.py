import numpy as np

from . import Sample, complex_, real


def over_axes(reduce):
    return [
        Sample(reduce, real(2, 3)),
        Sample(lambda x: reduce(x, axis=-1), real(2, 3)),
        Sample(lambda x: reduce(x, axis=(0, 2), keepdims=True), real(2, 3, 2)),
    ]


SAMPLES = {
    "Sum": [*over_axes(np.sum), Sample(np.sum, complex_(3)), Sample(np.sum, real(0, 2))],
    "Mean": [*over_axes(np.mean), Sample(np.mean, complex_(3))],
    "Max": over_axes(np.max),
    "Min": over_axes(np.min),
    "Any": [Sample(lambda x: np.any(x > 1, axis=0), real(2, 4))],
    "All": [Sample(lambda x: np.all(x > -1, axis=1, keepdims=True), real(4, 2))],
}
