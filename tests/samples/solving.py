import numpy as np

from . import Sample, complex_, invertible, real

SAMPLES = {
    "Solve": [
        Sample(np.linalg.solve, invertible(3, 3), real(3)),
        Sample(np.linalg.solve, invertible(2, 3, 3), real(3, 2)),
        Sample(np.linalg.solve, invertible(2, 2) + complex_(2, 2) / 8, complex_(2, 1)),
    ],
    "Inv": [
        Sample(np.linalg.inv, invertible(2, 3, 3)),
        Sample(np.linalg.inv, invertible(2, 2) + complex_(2, 2) / 8),
    ],
    "Slogdet": [
        Sample(lambda a: tuple(np.linalg.slogdet(a)), -invertible(2, 3, 3)),
        Sample(lambda a: tuple(np.linalg.slogdet(a)), invertible(2, 2) + complex_(2, 2) / 8),
    ],
}
