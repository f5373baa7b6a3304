"""`numpy.lib.stride_tricks`: read-only views in which entries repeat."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients import windows
from gradients.arrays import Array, Shape
from gradients.indexing import ARRAY, index

from ... import storage
from ...cpython.callsite import LIBRARY, roles, user_frame
from ..dispatch.functions import implements, unsupported
from ..dispatch.operands import array
from ..standins import intercept
from .building_blocks import as_shape, view
from .rearranging import at_least


@implements(np.lib.stride_tricks.sliding_window_view, aliases=True)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    if (
        writeable and roles[user_frame().f_code.co_filename] != LIBRARY
    ):  # SciPy asks, and only reads
        raise unsupported(np.lib.stride_tricks.sliding_window_view, "`writeable=True`")
    x, sizes = array(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if len(sizes) != len(axes):
        raise ValueError(f"window_shape {sizes} must have one length for each of {len(axes)} axes")
    for along, size in zip(axes, sizes):
        x = view(x, windows.windows, writeable=False, axis=along, size=size)
    return x


def _offsets(shape: Shape, strides: Shape) -> np.ndarray:
    """Each entry's distance in bytes from the first."""
    steps = zip(np.indices(shape, sparse=True), strides, strict=True)
    return np.asarray(sum(i * stride for i, stride in steps))


def _as_strided(
    original: Callable[..., Array],
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
) -> Array:
    """Reads the entry of `x` that lies at each offset, so other memory is out of reach."""
    x = at_least(x, 1)
    shape = x.shape if shape is None else as_shape(shape)
    strides = x.strides if strides is None else as_shape(strides)
    held, wanted = _offsets(x.shape, x.strides).ravel(), _offsets(shape, strides)
    order = np.argsort(held)
    found = order[np.minimum(np.searchsorted(held, wanted, sorter=order), held.size - 1)]
    if (held[found] != wanted).any():
        raise unsupported(original, "strides that lead outside the array", "stride its base.")
    places = tuple(map(np.asarray, np.unravel_index(found, x.shape)))
    return storage.view_of(x, storage.ViewStep(index, {"key": (ARRAY,) * x.ndim}, places), False)


intercept("numpy.lib.stride_tricks", "as_strided", _as_strided)
