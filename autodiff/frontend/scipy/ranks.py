"""The filters of `scipy.ndimage` that choose an entry. SciPy makes the choice, among ranks."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import Array

from ..dispatch.functions import call_as_constant, independent
from ..dispatch.operands import array
from ..numpy.building_blocks import gather
from ..standins import intercept
from .calls import unsupported
from .ndimage import NDIMAGE, delivered


def _by_rank(choose: Callable[..., Array], /, *args: Any, **kwargs: Any) -> Array:
    bound = inspect.signature(choose).bind(*args, **kwargs)
    bound.apply_defaults()
    given = dict(bound.arguments)
    x, output, cval = array(given.pop("input")), given.pop("output"), given.pop("cval")
    if given.get("structure") is not None:
        unsupported(NDIMAGE, "`structure=`", "use a flat `footprint`, or sliding_window_view.")
    values, shape = np.append(x, array(cval).astype(x.dtype)), x.shape

    def rank_filter(values: Array) -> Array:
        order = np.argsort(values, kind="stable")
        ranks = np.argsort(order)
        return order[choose(ranks[:-1].reshape(shape), output=None, cval=ranks[-1], **given)]

    return independent(
        delivered(gather(values, call_as_constant(rank_filter, (values,), {})), x, output)
    )


intercept(f"{NDIMAGE}._filters", "_min_or_max_filter", _by_rank)  # for grey morphology
for _kind in ("median", "rank", "percentile", "minimum", "maximum"):
    for _name in (f"{_kind}_filter", f"{_kind}_filter1d"):
        intercept(NDIMAGE, _name, _by_rank)
