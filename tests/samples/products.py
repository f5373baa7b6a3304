import numpy as np

from . import Sample, complex_, real

SHAPES = [
    ((2, 3), (3, 4)),
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 2, 3), (3, 4)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((2, 1), (1, 3)),
]

SAMPLES = {
    "MatMul": [
        *(Sample(np.matmul, real(*a), real(*b)) for a, b in SHAPES),
        Sample(np.matmul, complex_(2, 3), complex_(3, 2)),
        Sample(np.matmul, real(2, 3), complex_(3)),
    ]
}
