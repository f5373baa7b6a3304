"""`groupby` and `resample`. pandas forms the groups, and computes the plain columns itself."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from gradients.arithmetic import length
from gradients.arrays import Array, filled
from gradients.indexing import ARRAY, scatter_add

from .columns import IS_PANDAS_2, ColumnBlock, not_traced, quietly
from .numbering import moved, taken
from .ranges import Ranges, by_row
from .rearranging import with_plain_keys
from .signatures import accepted, by_name
from .statistics import inexact, ratio, replaced, without_nan
from .tables import (
    METHODS,
    assembled,
    blank,
    has_floats,
    like,
    numbers,
    plain,
    traced_positions,
)

_MOVES = ("shift", "head", "tail", "first", "last", "ffill", "bfill", "count")
_OF_THE_KEYS = ("size", "ngroup", "cumcount", "ngroups", "groups", "indices")
_SCANS = ("cumsum", "cumprod", "cummax", "cummin")


class _Groups:
    """Statistics for each of `count` groups. Rows that are in none have the code `count`."""

    def __init__(self, codes: np.ndarray, count: int) -> None:
        self.codes, self.count = codes, count

    def _totals(self, x: Array) -> Array:
        zeros = filled(0, (self.count + 1, *x.shape[1:]), x.dtype, x)
        return scatter_add(zeros, x, self.codes, key=(ARRAY,))

    def _counts(self, x: Array) -> Array:
        return self._totals(np.where(np.isnan(x), 0.0, 1.0))

    def _sorted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows in the order of their groups, and each group's start and size in that order."""
        sizes = np.bincount(self.codes, minlength=self.count + 1)
        return np.argsort(self.codes, kind="stable"), np.cumsum(sizes) - sizes, sizes

    def _by_ranges(self, name: str, x: Array) -> Array:
        order, starts, sizes = self._sorted()
        return getattr(Ranges(starts, sizes), name)(taken(x, order))

    def scan(self, name: str, x: Array) -> Array:
        order, starts, _ = self._sorted()
        first = starts[self.codes]
        ranges = Ranges(first, np.argsort(order) - first + 1)
        found = getattr(ranges, name.removeprefix("cum"))(taken(x, order))
        return replaced(found, np.isnan(x) | by_row(self.codes == self.count, x), np.nan)

    def sum(self, x: Array, min_count: int = 0) -> Array:
        return replaced(self._totals(without_nan(x, 0)), self._counts(x) < min_count, np.nan)

    def mean(self, x: Array) -> Array:
        return ratio(self._totals(without_nan(x, 0)), self._counts(x))

    def var(self, x: Array, ddof: float = 1) -> Array:
        d = replaced(x - self.mean(x)[self.codes], np.isnan(x), 0)
        return ratio(self._totals(d * d), self._counts(x) - ddof)

    def std(self, x: Array, ddof: float = 1) -> Array:
        return length(self.var(x, ddof))

    def sem(self, x: Array, ddof: float = 1) -> Array:
        return length(ratio(self.var(x, ddof), self._counts(x)))

    def prod(self, x: Array) -> Array:
        return self._by_ranges("prod", x)

    def max(self, x: Array) -> Array:
        return self._by_ranges("max", x)

    def min(self, x: Array) -> Array:
        return self._by_ranges("min", x)


_STATISTICS = ("sum", "mean", "var", "std", "sem", "prod", "max", "min")


class _WindowsOfGroups:
    """What `groups.rolling(...)` and its kin return: the groups' results, one after another."""

    def __init__(self, groups: "Grouped", kind: str, /, *args: Any, **kwargs: Any) -> None:
        self._groups, self._call = groups, (kind, args, kwargs)

    def __getitem__(self, key: Any) -> "_WindowsOfGroups":
        kind, args, kwargs = self._call
        return _WindowsOfGroups(self._groups[key], kind, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        kind, args, kwargs = self._call
        if not hasattr(
            type(
                labeller := quietly(
                    getattr(self._groups._blank, kind), *blank(args), **blank(kwargs)
                )
            ),
            name,
        ):
            return self[name]

        def statistic(*more: Any, **options: Any) -> Any:
            template = quietly(getattr(labeller, name), *blank(more), **blank(options))
            if not self._groups._blank.as_index or not self._groups._blank.sort or "on" in kwargs:
                raise not_traced(f"`{kind}` of groups with `as_index`, `sort` or `on`")
            parts = (x if x.ndim == 1 else x[template.columns] for _, x in self._groups)
            found = (
                getattr(getattr(x, kind)(*args, **kwargs), name)(*more, **options) for x in parts
            )
            return like(template, np.concatenate([numbers(x) for x in found]))

        return statistic


class Grouped:
    """What `table.groupby(...)` returns. `group` does the same to a plain table."""

    def __init__(self, table: Any, group: Callable[[Any], Any], selection: Any = None) -> None:
        self._table, self._group, self._selection = table, group, selection
        self._blank = quietly(self._selected, blank(table))

    def _selected(self, x: Any) -> Any:
        return self._group(x) if self._selection is None else self._group(x)[self._selection]

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self._table, self._group, key)

    def __len__(self) -> int:
        return len(self._blank)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        table = self._table if self._selection is None else self._table[self._selection]
        rows = quietly(self._on_row_numbers, lambda groups: [(k, x.to_numpy()) for k, x in groups])
        return ((key, table.take(at.astype(np.intp))) for key, at in rows)

    def __getattr__(self, name: str) -> Any:
        if name in _STATISTICS or name in _SCANS:
            return functools.partial(self._statistic, name, False)
        if name in _MOVES:
            return functools.partial(self._moved, name)
        if name in ("rolling", "expanding", "ewm"):
            return functools.partial(_WindowsOfGroups, self, name)
        found = getattr(self._blank, name)
        if not hasattr(type(self._blank), name) and name in getattr(self._table, "columns", ()):
            return self[name]
        if name in _OF_THE_KEYS:
            return found
        return getattr(self._selected(plain(self._table, f"`{name}` of groups")), name)

    def _moved(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        move = lambda x, args, kwargs: getattr(self._selected(x), name)(*args, **kwargs)
        shows_missing = name not in ("shift", "head", "tail")
        return moved(f"`{name}`", move, self._table, args, kwargs, shows_missing=shows_missing)

    def _on_row_numbers(self, ask: Callable[[Any], Any]) -> Any:
        """`ask` about the same groups of one column, which holds the rows' numbers."""
        shell, rows = blank(self._table), np.arange(len(self._table), dtype=float)
        if shell.ndim == 1:
            return ask(self._group(pd.Series(rows, shell.index)))
        position, shell = traced_positions(self._table)[0], shell.copy(deep=False)
        shell.isetitem(position, rows)
        return ask(self._group(shell)[shell.columns[position]])

    def _groups(self) -> _Groups:
        """Each group is known by its last row, and numbered as pandas orders its results."""
        lasts, own = quietly(self._on_row_numbers, lambda g: (g.max(), g.transform("max")))
        if not own.index.equals(self._table.index):
            raise not_traced("`resample` of an index that is not sorted", "call sort_index first.")
        lasts = (lasts if lasts.ndim == 1 else lasts.iloc[:, -1]).to_numpy()
        codes = np.full(len(own) + 1, len(lasts))
        codes[lasts[~np.isnan(lasts)].astype(np.intp)] = np.flatnonzero(~np.isnan(lasts))
        return _Groups(codes[own.fillna(-1).to_numpy(np.intp)], len(lasts))

    def _statistic(self, name: str, transforms: bool, /, *args: Any, **kwargs: Any) -> Any:
        given = by_name(self._blank, name, args, kwargs)
        if transforms:
            template = quietly(self._blank.transform, name, **given)
        else:
            template = quietly(getattr(self._blank, name), **given)
        given.pop("numeric_only", None)
        if self._table.ndim == 1:
            x, positions = numbers(self._table), [0]
        else:
            names = [self._selection] if template.ndim == 1 else list(template.columns)
            traced = self._table.columns[traced_positions(self._table)]
            positions = [i for i, label in enumerate(names) if label in traced]
            if not positions:
                return template
            x = numbers(self._table, self._table.columns.get_indexer([names[i] for i in positions]))
            x = x[:, 0] if template.ndim == 1 else x
        groups, x = self._groups(), inexact(x)
        if name in _SCANS:
            found = groups.scan(name, x, **accepted(_Groups.scan, name, given))
        else:
            found = getattr(groups, name)(x, **accepted(getattr(_Groups, name), name, given))
            is_outside = by_row(groups.codes == groups.count, found)
            found = replaced(found[groups.codes], is_outside, np.nan) if transforms else found[:-1]
        return assembled(template, [ColumnBlock(np.array(positions), found)])

    def _values(self) -> Any:
        """The columns that a transform acts on."""
        template = quietly(self._blank.shift)
        if self._table.ndim == 1:
            return self._table
        return self._table[self._selection if template.ndim == 1 else template.columns]

    def median(self) -> Any:
        return self.agg(lambda x: x.median())

    def diff(self, periods: int = 1) -> Any:
        return self._values() - self.shift(periods)

    def pct_change(self, periods: int = 1) -> Any:
        if IS_PANDAS_2 and np.any(np.isnan(numbers(self._values()))):
            raise not_traced("`pct_change` of groups with gaps", "fill them first, with ffill.")
        return self._values() / self.shift(periods) - 1

    def transform(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        func = _by_its_name(func)
        if func in _STATISTICS or func in _SCANS:
            return self._statistic(func, func in _STATISTICS, *args, **kwargs)
        if not callable(func) or self._values().ndim != 1:
            raise not_traced(f"`transform({func!r})` of these groups", "select one column first.")
        groups, values = self._groups(), self._values()
        order = np.argsort(groups.codes, kind="stable")
        parts = []
        for rows in np.split(order, np.flatnonzero(np.diff(groups.codes[order])) + 1):
            is_outside = groups.codes[rows[0]] == groups.count
            found = np.nan if is_outside else func(values.take(rows), *args, **kwargs)
            parts.append(np.broadcast_to(numbers(found), rows.shape))
        joined = np.concatenate(parts)[np.argsort(order)]
        return like(pd.Series(0, values.index, joined.dtype, values.name), joined)

    def _each(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """pandas hands out the groups, and then puts together what `func` has made of them."""
        options = {key: kwargs.pop(key) for key in ("include_groups",) if key in kwargs}

        def run(table: Any, per_group: Callable[[Any], Any]) -> Any:
            return getattr(self._selected(table), name)(per_group, **options)

        def hand_out(table: Any) -> tuple[Any, ...]:
            groups: list[Any] = []
            run(table, lambda group: groups.append(group) or 0.0)  # type: ignore[func-returns-value]
            return tuple(groups)

        def put_together(results: list[Any]) -> Any:
            each = iter(results)
            return run(blank(self._table), lambda _: next(each))

        groups = moved(f"`{name}`", hand_out, self._table)
        return moved(f"`{name}`", put_together, [func(x, *args, **kwargs) for x in groups])

    def apply(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(func, str):
            return getattr(self, func)(*args, **kwargs)
        func = pd.core.common.is_builtin_func(func) if IS_PANDAS_2 else func
        return self._each("apply", func, args, kwargs)

    def agg(self, func: Any = None, *args: Any, **kwargs: Any) -> Any:
        func = _by_its_name(func)
        if isinstance(func, str):
            return getattr(self, func)(*args, **kwargs)
        if callable(func):
            return self._each("agg", func, args, kwargs)
        template = quietly(self._blank.agg, _harmless(func), **_harmless(kwargs))
        is_frame = self._values().ndim == 2
        if func is None:
            pairs = [tuple(x) if is_frame else (self._selection, x) for x in kwargs.values()]
        else:
            names = self._values().columns if is_frame else [self._selection]
            wanted = func if isinstance(func, dict) else dict.fromkeys(names, func)
            pairs = [(k, f) for k, fs in wanted.items() for f in (fs if type(fs) is list else [fs])]
        found = [(self if key is None else self[key]).agg(f) for key, f in pairs]
        columns = [x if x.ndim == 1 else x.iloc[:, -1] for x in found]

        def put_together(columns: list[Any]) -> Any:
            result = template.copy()
            for position, x in enumerate(columns, result.shape[1] - len(columns)):
                result.isetitem(position, x.array)
            return result

        return moved("`agg`", put_together, columns)

    aggregate = agg


def _by_its_name(func: Any) -> Any:
    """pandas 2 takes `sum`, `np.std` and their kin for its own methods."""
    return (IS_PANDAS_2 and callable(func) and pd.core.common.get_cython_func(func)) or func


def _harmless(x: Any) -> Any:
    """What `agg` was given, with functions of the same names that do not run the user's code."""
    if isinstance(x, dict):
        return {key: _harmless(item) for key, item in x.items()}
    if isinstance(x, list | tuple | pd.NamedAgg):
        return (list if isinstance(x, list) else tuple)(map(_harmless, x))
    return functools.wraps(x)(lambda _: 0.0) if callable(x) else x


def _grouped(kind: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    what = "Grouping by traced floats"
    given = plain(by_name(blank(table), kind, args, kwargs), what)
    group = lambda x: getattr(x, kind)(**given)
    if table.ndim == 2:
        table = with_plain_keys(table, given.get("by", given.get("on")), what)
    if not has_floats(table):
        return group(plain(table, what))
    if table.ndim == 2 and (not table.columns.is_unique or table.columns.nlevels > 1):
        raise not_traced("Grouping with repeated or nested column names", "rename the columns.")
    return Grouped(table, group)


for _name in ("groupby", "resample"):
    METHODS[_name] = functools.partial(_grouped, _name)
