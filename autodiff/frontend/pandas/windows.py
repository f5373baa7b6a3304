"""Rolling, expanding and exponentially weighted statistics."""

import functools
from typing import Any, Self

import numpy as np
import pandas as pd

from gradients.arithmetic import length
from gradients.arrays import Array

from ... import storage
from .columns import FLOAT, not_traced, quietly
from .ranges import Ranges, recurrence
from .signatures import accepted, by_name
from .statistics import replaced, without_nan
from .tables import METHODS, blank, like, numbers, plain


def _finite(table: Any) -> Array:
    x = storage.converted(numbers(table), FLOAT)
    return replaced(x, np.isinf(x), np.nan)  # as in pandas


class _Window:
    """What `table.rolling(...)` and its kin return. Other statistics need the plain numbers."""

    _statistics: tuple[str, ...]

    def __init__(self, kind: str, table: Any, /, *args: Any, **kwargs: Any) -> None:
        self._kind, self._table = kind, table
        self._options = by_name(blank(table), kind, args, kwargs)
        self._blank = quietly(getattr(blank(table), kind), **blank(self._options))

    def __getitem__(self, key: Any) -> Self:
        if self._options.get("on") is not None:
            raise not_traced("A window `on` a column", "make that column the index.")
        return type(self)(self._kind, self._table[key], **self._options)

    def __getattr__(self, name: str) -> Any:
        if name in self._statistics:
            return functools.partial(self._statistic, name)
        if not hasattr(type(self._blank), name) and name in getattr(self._table, "columns", ()):
            return self[name]
        getattr(self._blank, name)
        table, options = plain((self._table, self._options), f"`{self._kind}(...).{name}`")
        return getattr(getattr(table, self._kind)(**options), name)

    def _statistic(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        for option in ("on", "win_type", "times", "axis"):
            if self._options.get(option) is not None:
                raise not_traced(f"`{self._kind}({option}=...)`")
        given = by_name(self._blank, name, args, kwargs)
        if name in ("cov", "corr"):
            return self._paired(name, **given)
        labelling = (
            self._blank.mean
            if name == "apply"
            else functools.partial(getattr(self._blank, name), **given)
        )
        template = quietly(labelling)
        table = self._table
        if given.pop("numeric_only", False) and table.ndim == 2:
            table = table[template.columns]
        x = _finite(table)
        return like(template, self._computed(name, x, given)) if x.size else template

    def _paired(self, name: str, other: Any = None, pairwise: Any = None, **given: Any) -> Any:
        table = self._table
        if (
            pairwise
            or other is None
            or other.ndim > table.ndim
            or not other.index.equals(table.index)
        ):
            fix = "pass a Series or a table with the same labels as `other`, one pair at a time."
            raise not_traced(f"This use of `{self._kind}(...).{name}`", fix)
        template = quietly(getattr(self._blank, name), blank(other), **given)
        if other.ndim == 2:
            table, other = (x.reindex(columns=template.columns) for x in (table, other))
        x, y = _finite(table), _finite(other)
        x, y = np.broadcast_arrays(x, y.reshape(-1, 1) if y.ndim < x.ndim else y)
        x, y = (np.where(np.isnan(x) | np.isnan(y), np.nan, z) for z in (x, y))
        if name == "corr":
            given = {"bias": True} if self._kind == "ewm" else given
        found = self._computed("cov", x, {**given, "y": y})
        if name == "corr":
            spreads = self._computed("var", x, given) * self._computed("var", y, given)
            found = replaced(
                found / np.sqrt(replaced(spreads, ~(spreads > 0), 1)), ~(spreads > 0), np.nan
            )
        return like(template, found)

    def _computed(self, name: str, x: Array, given: dict[str, Any]) -> Array:
        raise NotImplementedError


class Rolling(_Window):
    _statistics = (
        *("sum", "mean", "var", "std", "max", "min", "cov", "corr"),
        *("median", "quantile", "skew", "kurt", "apply"),
    )

    def _computed(self, name: str, x: Array, given: dict[str, Any]) -> Array:
        options = plain(self._options, "A traced window")
        rows = pd.Series(np.arange(len(x), dtype=float), self._table.index)
        window = quietly(getattr(rows, self._kind), **{**options, "min_periods": 0})
        starts, lengths = (np.nan_to_num(quietly(f).to_numpy()) for f in (window.min, window.count))
        ranges = Ranges(starts.astype(np.intp), lengths.astype(np.intp))
        least = self._blank.min_periods
        if least is None:
            least = getattr(self._blank.window, "window_size", self._blank.window)
        is_short = ranges.count(x) < least
        if name == "apply":
            runs = [slice(int(a), int(a + n)) for a, n in zip(starts, lengths)]
            return self._applied(
                x, runs, plain(is_short, "`apply`"), **accepted(Rolling._applied, name, given)
            )
        statistic = getattr(Ranges, name)
        return replaced(statistic(ranges, x, **accepted(statistic, name, given)), is_short, np.nan)

    def _applied(
        self,
        x: Array,
        runs: list[slice],
        is_short: np.ndarray,
        func: Any,
        raw: bool = False,
        args: Any = (),
        kwargs: Any = None,
    ) -> Array:
        def result(column: Array, run: slice) -> Any:
            labels = pd.Series(0.0, self._table.index[run])
            return func(column[run] if raw else like(labels, column[run]), *args, **kwargs or {})

        columns = zip(x.reshape(len(x), -1).T, is_short.reshape(len(x), -1).T)
        found = [
            [np.nan if skips else result(column, run) for run, skips in zip(runs, flags)]
            for column, flags in columns
        ]
        return numbers(found).T.reshape(is_short.shape)


def _before(x: Array, first: float) -> Array:
    return np.concatenate([np.full((1, *x.shape[1:]), first), x[:-1]])


class Exponential(_Window):
    """Each mean is the one before, moved towards the new entry by that entry's share of weight."""

    _statistics = ("mean", "sum", "var", "std", "cov", "corr")

    def __init__(self, kind: str, table: Any, /, *args: Any, **kwargs: Any) -> None:
        self._kind, self._table = kind, table
        self._options = by_name(blank(table), kind, args, kwargs)
        options = blank(self._options)
        if options.get("span") is not self._options.get("span"):
            options["span"] = 2.0  # the placeholder is too small for a span
        self._blank = quietly(blank(table).ewm, **options)

    def _rate(self) -> Array:
        given: list[Any] = [self._options.get(key) for key in ("com", "span", "halflife", "alpha")]
        com, span, halflife, alpha = given
        if halflife is not None:
            alpha = -np.expm1(np.log(0.5) / halflife)
        elif alpha is None:
            alpha = 2 / (span + 1) if com is None else 1 / (1 + com)
        if not (alpha > 0) & (alpha <= 1):
            raise ValueError("the decay must give 0 < alpha <= 1")
        return alpha

    def _computed(self, name: str, x: Array, given: dict[str, Any]) -> Array:
        alpha, present = self._rate(), ~np.isnan(x)
        seen, values = np.cumsum(present, 0), without_nan(x, 0)
        decay = np.where(present | (not self._blank.ignore_na), 1 - alpha, 1.0)
        if name == "sum":
            found = recurrence(decay, values)
        else:
            share = self._shares(alpha, decay, present, seen)
            found = recurrence(1 - share, share * values)
        if name in ("var", "std", "cov"):
            gap = other_gap = values - _before(found, 0.0)
            if name == "cov":
                others = without_nan(given["y"], 0)
                other_gap = others - _before(recurrence(1 - share, share * others), 0.0)
            found = recurrence(1 - share, (1 - share) * share * gap * other_gap)
            if not given.get("bias"):
                # This is 1 less the sum of the squared weights, without the cancellation.
                spare = recurrence((1 - share) ** 2, 2 * share * (1 - share))
                found = replaced(found / replaced(spare, spare <= 0, 1), spare <= 0, np.nan)
            found = length(found) if name == "std" else found
        return replaced(found, seen < max(self._blank.min_periods, 1), np.nan)

    def _shares(self, alpha: Array, decay: Array, present: Array, seen: Array) -> Array:
        ones = storage.converted(present, FLOAT)
        if self._blank.adjust:
            return ones / replaced(recurrence(decay, ones), ~present, 1)
        restarts = _before(ones, 0.0)
        old = recurrence(decay * (1 - restarts), decay * restarts)
        return np.where(present, np.where(seen == 1, 1.0, alpha / (old + alpha)), 0.0)


METHODS["rolling"] = functools.partial(Rolling, "rolling")
METHODS["expanding"] = functools.partial(Rolling, "expanding")
METHODS["ewm"] = functools.partial(Exponential, "ewm")
