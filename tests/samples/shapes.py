import numpy as np

from . import Sample, complex_, real

SAMPLES = {
    "Reshape": [
        Sample(lambda x: x.reshape(3, -1), real(2, 3)),
        Sample(lambda x: x.T.reshape(6), complex_(2, 3)),
    ],
    "Transpose": [
        Sample(np.transpose, real(2, 3)),
        Sample(lambda x: x.transpose(1, 2, 0), real(2, 3, 4)),
    ],
    "BroadcastTo": [Sample(lambda x: np.broadcast_to(x, (2, 3, 4)), real(3, 1))],
    "Concatenate": [
        Sample(lambda a, b: np.concatenate([a, b, a], axis=-1), real(2, 1), real(2, 3)),
        Sample(lambda a, b: np.concatenate([a, b], axis=None), real(2, 2), complex_(3)),
    ],
    "Roll": [
        Sample(lambda x: np.roll(x, 2), real(2, 3)),
        Sample(lambda x: np.roll(x, (1, -1), axis=(0, 1)), real(3, 4)),
    ],
    "Copy": [Sample(np.copy, real(2, 3)), Sample(lambda x: x.copy("F"), real(2, 3))],
    "Cast": [
        Sample(lambda x: x.astype(np.float32), real(3)),
        Sample(lambda x: x.astype(complex) * (2 + 1j), real(3)),
    ],
}
