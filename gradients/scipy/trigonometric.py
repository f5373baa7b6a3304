"""The orthogonal cosine and sine transforms, whose transposes are their inverses."""

import scipy.fft

from ..batching import along_axis
from ..op import Op, linear

INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


def _orthogonal(name: str) -> Op:
    function = getattr(scipy.fft, name)
    op: Op = linear(
        name.title(),
        lambda x, type, axis: function(x, type, axis=axis, norm="ortho"),
        lambda g, type, axis: op(g, type=INVERSE_TYPE[type], axis=axis),
        batch=along_axis,
    )
    return op


dct, dst = _orthogonal("dct"), _orthogonal("dst")
