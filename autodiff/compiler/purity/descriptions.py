"""An object of pandas in a form that can be compared, with all that it keeps beside its values."""

import io
import pickle
import sys
from typing import Any

import numpy as np

# Modules whose objects are no more than their pickles.
_BY_VALUE = {
    *("builtins", "collections", "copyreg", "datetime", "dateutil", "decimal", "fractions"),
    *("numpy", "pandas", "pyarrow", "pytz", "zoneinfo", "_codecs", "_operator"),
}


def is_pandas(x: Any) -> bool:
    """Whether `x` is a table, an index, an array, a scalar or a dtype of pandas."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not str(type(x).__module__).startswith("pandas"):
        return False
    values = (pandas.api.extensions.ExtensionDtype, pandas.Period, pandas.Interval)
    is_offset = isinstance(x, pandas.offsets.BaseOffset)
    return hasattr(type(x), "to_numpy") or isinstance(x, values) or is_offset or x is pandas.NA


def is_table(x: Any) -> bool:
    return hasattr(type(x), "attrs")


def own_attributes(x: Any) -> list[str]:
    """Those that a user has set. pandas keeps the accessors that have been used there too."""
    return [name for name in vars(x) if name[0] != "_" and not hasattr(type(x), name)]


def taken_apart(x: Any) -> tuple[list[np.ndarray], bytes]:
    """The arrays of numbers in `x`, and a pickle of all else, in which only their forms appear."""
    stream = io.BytesIO()
    describer = _Describer(stream)
    describer.dump(x)
    return describer.arrays, stream.getvalue()


class _Describer(pickle.Pickler):
    """Leaves out what pandas changes while it only reads: its caches, and its blocks of columns."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.fast = True  # no memo, by which equal contents could give other bytes
        self.arrays: list[np.ndarray] = []

    def reducer_override(self, x: Any) -> Any:
        is_named = callable(x) and hasattr(x, "__qualname__")
        module = (x if is_named else type(x)).__module__ or "builtins"
        if module.partition(".")[0] not in _BY_VALUE:
            raise TypeError(f"it holds a {type(x).__name__}")
        parts = None if is_named else self._parts(x)
        return NotImplemented if parts is None else (tuple, (type(x).__name__, *parts))

    def _parts(self, x: Any) -> tuple[Any, ...] | None:
        if type(x) is np.ndarray:
            if x.dtype.hasobject:
                return (x.tolist(),)
            self.arrays.append(x)
            return x.dtype.descr, x.shape
        extensions = sys.modules["pandas"].api.extensions
        if isinstance(x, extensions.ExtensionDtype):
            return tuple(getattr(x, name) for name in x._metadata)
        if isinstance(x, extensions.ExtensionArray):
            own = sorted(item for item in vars(x).items() if item[0] not in ("_cache", "_readonly"))
            return x.dtype, getattr(x, "_ndarray", None), own
        if is_table(x):
            values = [*x._iter_column_arrays()] if x.ndim == 2 else [x._values, x.name]
            return values, x.axes, x.attrs, x.flags.allows_duplicate_labels, own_attributes(x)
        return None
