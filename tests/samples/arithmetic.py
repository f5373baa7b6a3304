import numpy as np

from . import Sample, positive, real

SAMPLES = {
    "Add": [Sample(np.add, real(2, 3), real(3))],
    "Div": [Sample(np.divide, real(2, 1), positive(3))],
}
