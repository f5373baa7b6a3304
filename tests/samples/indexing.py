import numpy as np

from gradients.indexing import ARRAY, scatter_add

from . import Sample, complex_, real

REPEATED = np.array([2, 0, 2])


def written(key):
    def write(x, value):
        y = np.sin(x)
        y[key] = value
        return y

    return write


SAMPLES = {
    "Index": [
        Sample(lambda x: x[1], real(3)),
        Sample(lambda x: x[::-1, None, 1:], real(2, 3)),
        Sample(lambda x: x[..., REPEATED], complex_(2, 3)),
        Sample(lambda x: np.exp(x)[REPEATED, :, REPEATED[:, None]], real(3, 2, 3)),
        Sample(lambda x: x[x > 0], real(2, 3), branches=True),
        Sample(lambda x: x[np.argsort(x)], real(4)),
    ],
    "Update": [
        Sample(written(1), real(3), real()),
        Sample(written(np.s_[:, 1:]), real(2, 3), real(2)),
        Sample(written(np.s_[1:]), complex_(3), real(2)),
    ],
    "IsLastWrite": [Sample(written(REPEATED), real(3, 2), real(3, 2))],
    "ScatterAdd": [
        Sample(lambda x, v: scatter_add(x, v, REPEATED, key=(ARRAY,)), real(3, 2), real(3, 2)),
        Sample(lambda x, v: scatter_add(x, v, key=(slice(1, None),)), real(3), real(2)),
    ],
}
