import numpy as np

from . import Sample, real

SAMPLES = {
    "Assemble": [Sample(lambda x: np.array([x[1], 2.0 * x[0], x[1]]), real(2), host_only=True)],
}
