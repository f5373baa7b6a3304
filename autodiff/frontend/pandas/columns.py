"""Reading and replacing the numbers in plain Series and DataFrames."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gradients.arrays import Array

from ...core.errors import NoGradientError
from ...core.trace import opaque

Plain: TypeAlias = Any  # a Series or a DataFrame
PLAIN = (pd.Series, pd.DataFrame)
FLOAT = np.dtype(float)
IS_PANDAS_2 = pd.__version__.startswith("2.")


class ColumnBlock(NamedTuple):
    """Some columns of a table. The values of a Series have one axis, and its position is 0."""

    positions: np.ndarray
    values: Array


def not_traced(what: str, fix: str = "") -> NoGradientError:
    return NoGradientError(
        f"{what} is not supported on a pandas table that holds traced values.",
        fix
        or "take the numbers with .to_numpy() and write that step with NumPy, or pass "
        "ad.stop_gradient(table) if no derivative is wanted.",
    )


def quietly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run pandas on plain objects, whose numbers may be placeholders."""
    with opaque(), np.errstate(all="ignore"):
        return function(*args, **kwargs)


def numeric_dtype(dtype: Any) -> np.dtype | None:
    """The NumPy dtype of a column of numbers, whether it is nullable or not."""
    found = getattr(dtype, "numpy_dtype", dtype)
    return found if isinstance(found, np.dtype) and found.kind in "biufc" else None


def width(x: Plain) -> int:
    return 1 if x.ndim == 1 else x.shape[1]


def dtypes_of(x: Plain) -> list[Any]:
    return [x.dtype] if x.ndim == 1 else x.dtypes.tolist()


def by_dtype(x: Plain, positions: Iterable[int] | None = None) -> dict[Any, np.ndarray]:
    """For each dtype among those columns, or all, its places among them."""
    dtypes, found = dtypes_of(x), dict[Any, list[int]]()
    for place, position in enumerate(range(len(dtypes)) if positions is None else positions):
        found.setdefault(dtypes[position], []).append(place)
    return {dtype: np.array(places) for dtype, places in found.items()}


def part(x: Plain, positions: np.ndarray) -> Plain:
    return x if len(positions) == width(x) else x.iloc[:, positions]


def columns_of(values: Array, places: np.ndarray) -> Array:
    is_whole = values.ndim == 1 or np.array_equal(places, np.arange(values.shape[1]))
    return values if is_whole else values[:, places]


def plain_numbers(x: Plain) -> np.ndarray | None:
    """All entries in one array, with NaN for NA. None unless they are numbers."""
    dtypes = set(dtypes_of(x))
    found = [
        FLOAT if d == np.dtype(object) and _are_floats(x) else numeric_dtype(d) for d in dtypes
    ]
    if any(dtype is None for dtype in found):
        return None
    dtype = np.result_type(*found) if found else FLOAT  # type: ignore[arg-type]
    if all(isinstance(d, np.dtype) for d in dtypes) or not np.any(x.isna().to_numpy()):
        return x.to_numpy(dtype)
    inexact = dtype if dtype.kind in "fc" else FLOAT
    return x.astype(inexact).to_numpy()


def _are_floats(x: Plain) -> bool:
    kinds = set(map(type, x.to_numpy(object).ravel()))
    return all(issubclass(k, float | int | np.floating | np.integer) for k in kinds) and (
        bool not in kinds
    )


def filled(x: Plain, blocks: Iterable[ColumnBlock], keeps_dtypes: bool = True) -> Plain:
    """A new table like `x`, with these plain values in some of its columns."""
    result = x
    for positions, values in blocks:
        if x.ndim == 1:
            new = pd.Series(values, x.index, name=x.name, copy=False)
        else:
            new = pd.DataFrame(values, x.index, x.columns[positions], copy=False)
        if keeps_dtypes and (dtype := dtypes_of(x)[positions[0]]) != values.dtype:
            new = new.astype(dtype)
            if values.dtype.kind in "biu":  # which have no NaN to stand for NA
                new = new.mask(part(x, positions).isna().to_numpy())
        if len(positions) == width(x):
            return new.__finalize__(x)
        result = x.copy(deep=False) if result is x else result
        result.isetitem(positions.tolist(), new)
    return x.copy(deep=False) if result is x else result


def placeholder(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """What pandas sees of traced values. Of floats it must not think that they fit an integer."""
    return np.full(shape, 0.5 if dtype.kind in "fc" else 0, dtype)
