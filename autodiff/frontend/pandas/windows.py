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
        template = quietly(getattr(self._blank, name), **given)
        table = self._table
        if given.pop("numeric_only", False) and table.ndim == 2:
            table = table[template.columns]
        x = storage.converted(numbers(table), FLOAT)
        x = replaced(x, np.isinf(x), np.nan)  # as in pandas
        return like(template, self._computed(name, x, given)) if x.size else template

    def _computed(self, name: str, x: Array, given: dict[str, Any]) -> Array:
        raise NotImplementedError


class Rolling(_Window):
    _statistics = ("sum", "mean", "var", "std", "max", "min")

    def _computed(self, name: str, x: Array, given: dict[str, Any]) -> Array:
        options = plain(self._options, "A traced window")
        rows = pd.Series(np.arange(len(x), dtype=float), self._table.index)
        window = quietly(getattr(rows, self._kind), **{**options, "min_periods": 0})
        starts, lengths = (np.nan_to_num(quietly(f).to_numpy()) for f in (window.min, window.count))
        ranges = Ranges(starts.astype(np.intp), lengths.astype(np.intp))
        statistic = getattr(Ranges, name)
        found = statistic(ranges, x, **accepted(statistic, name, given))
        least = self._blank.min_periods
        if least is None:
            least = getattr(self._blank.window, "window_size", self._blank.window)
        return replaced(found, ranges.count(x) < least, np.nan)


def _before(x: Array, first: float) -> Array:
    return np.concatenate([np.full((1, *x.shape[1:]), first), x[:-1]])


class Exponential(_Window):
    """Each mean is the one before, moved towards the new entry by that entry's share of weight."""

    _statistics = ("mean", "sum", "var", "std")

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
        if name in ("var", "std"):
            gap = values - _before(found, 0.0)
            found = recurrence(1 - share, (1 - share) * share * gap * gap)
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
