"""Guards on pandas: its objects, with all that they keep beside their values, and its options."""

import copy
import functools
import io
import pickle
import sys
from typing import Any

import numpy as np

from ...core.snapshots import same_bits
from .guards import Ref
from .instances import read_attribute
from .known import Verdict
from .survey import Survey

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


def guard_pandas(survey: Survey, ref: Ref) -> None:
    survey.apply(ref, Verdict.WATCHED)
    survey.libraries.setdefault("pandas", ref)
    survey.guards.same_type(ref)
    survey.guards.require(ref, "{1}({0})", _Snapshot(ref.value).matches)
    if _is_table(ref.value):
        names = _own_attributes(ref.value)
        survey.expose(lambda: names, functools.partial(read_attribute, survey, ref))


def guard_options(survey: Survey, user: Ref) -> None:
    options = sys.modules["pandas._config.config"]._global_config
    ref = survey.guards.fixed(options, "pandas.options", user.site)
    survey.guards.require(ref, "{0} == {1}", copy.deepcopy(options))


def _is_table(x: Any) -> bool:
    return hasattr(type(x), "attrs")


def _own_attributes(x: Any) -> list[str]:
    """Those that a user has set. pandas keeps the accessors that have been used there too."""
    return [name for name in vars(x) if name[0] != "_" and not hasattr(type(x), name)]


class _Snapshot:
    def __init__(self, x: Any) -> None:
        arrays, self._rest = _taken_apart(x)
        self._arrays = [array.copy() for array in arrays]

    def matches(self, x: Any) -> bool:
        arrays, rest = _taken_apart(x)
        return rest == self._rest and all(map(same_bits, arrays, self._arrays))


def _taken_apart(x: Any) -> tuple[list[np.ndarray], bytes]:
    """The arrays of numbers in `x`, and a pickle of all else, in which only their forms appear."""
    arrays: list[np.ndarray] = []

    def described(values: Any) -> Any:
        if type(values) is not np.ndarray or values.dtype.hasobject:
            return values
        arrays.append(values)
        return values.dtype.descr, values.shape

    if _is_table(x):  # by column, since pandas regroups its blocks at will
        columns = x._iter_column_arrays() if x.ndim == 2 else [x._values]
        name = x.name if x.ndim == 1 else None
        own = x.attrs, x.flags.allows_duplicate_labels, _own_attributes(x)
        x = [*map(described, columns)], x.axes, name, own
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.fast = True  # no memo, by which equal contents could give other bytes
    pickler.dump(x)
    return arrays, stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, x: Any) -> Any:
        is_named = callable(x) and hasattr(x, "__qualname__")
        module = (x if is_named else type(x)).__module__ or "builtins"
        if module.partition(".")[0] not in _BY_VALUE:
            raise TypeError(f"it holds a {type(x).__name__}")
        if not is_named and "_cache" in getattr(x, "__dict__", ()) and hasattr(x, "__setstate__"):
            make, arguments, *state = x.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
            if state and type(state[0]) is dict:
                return make, arguments, {**state[0], "_cache": None}
        return NotImplemented
