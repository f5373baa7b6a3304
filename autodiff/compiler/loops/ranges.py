"""What is known of a routine's integers before it runs: each as a sum, and its least and most."""

import collections
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from ...codegen.loops.steps import BOOL, INT, ScalarStep, constant_of

Key = TypeVar("Key")
Sum = dict[ScalarStep | None, int]  # a factor for each step, and the constant term
Range = tuple[int, int]
WHOLE: Range = -(2**63), 2**63 - 1
# Each comparison as `sign * (a - b) >= least`.
_ORDERS = {"Greater": (1, 1), "GreaterEqual": (1, 0), "Less": (-1, 1), "LessEqual": (-1, 0)}


def combined(a: dict[Key, int], b: dict[Key, int], times: int = 1) -> dict[Key, int]:
    total = collections.Counter(a)
    total.update({x: n * times for x, n in b.items()})
    return {x: n for x, n in total.items() if n}


def _name(x: ScalarStep) -> str:
    return x.attr[0].name if x.kind == "apply" else ""


def _is_comparison(x: ScalarStep) -> bool:
    return _name(x) in _ORDERS and all(y.dtype == INT for y in x.args)


class IntegerRanges:
    """It is told of each step in order. An index is bounded by its loop's count as a sum, which
    shows that `start + i` stays below `stop`."""

    def __init__(self) -> None:
        self._sums: dict[ScalarStep, Sum] = {}
        self._ranges = collections.ChainMap[ScalarStep, Range]()
        self._lasts: dict[ScalarStep, Sum] = {}  # of the open loops' indices, the outermost first

    def sum_of(self, x: ScalarStep) -> Sum:
        return {None: int(x.attr)} if x.kind == "number" else self._sums.get(x, {x: 1})

    def of(self, x: ScalarStep) -> Range:
        return self.of_sum(self.sum_of(x))

    def of_sum(self, terms: Sum) -> Range:
        return -self._most(combined({}, terms, -1)), self._most(terms)

    def _most(self, terms: Sum) -> int:
        for index, last in reversed(self._lasts.items()):
            if n := terms.get(index, 0):
                terms = combined(combined(terms, {index: -n}), last, max(n, 0))
        own = lambda x: (0, 1) if x.dtype == BOOL else self._ranges.get(x, WHOLE)
        return sum(n if x is None else n * own(x)[n > 0] for x, n in terms.items())

    @contextmanager
    def block(self, index: ScalarStep | None, count: ScalarStep | None) -> Iterator[None]:
        """What a check shows holds until its block ends."""
        self._ranges = self._ranges.new_child()
        if index is not None and count is not None:
            if _name(count) == "Where" and self._is_at_least_zero(count):
                count = count.args[2]  # a turn is made only if that is positive
            self._lasts[index] = combined(self.sum_of(count), {None: -1})
        yield
        self._lasts.pop(index, None)  # type: ignore[arg-type]
        self._ranges = self._ranges.parents

    def _is_at_least_zero(self, choice: ScalarStep) -> bool:
        test, a, b = choice.args
        is_less = _name(test) == "Less" and test.args[0] is b
        return is_less and constant_of(a) == constant_of(test.args[1]) == 0

    def truth(self, name: str, a: ScalarStep, b: ScalarStep) -> bool | None:
        """Of a comparison of integers, if it is the same on every run."""
        low, high = self.of_sum(combined(self.sum_of(a), self.sum_of(b), -1))
        if name in ("Equal", "NotEqual"):
            is_equal = True if low == high == 0 else None if low <= 0 <= high else False
            return None if is_equal is None else is_equal == (name == "Equal")
        if name not in _ORDERS:
            return None
        sign, least = _ORDERS[name]
        low, high = sorted((sign * low, sign * high))
        return True if low >= least else False if high < least else None

    def assume(self, test: ScalarStep, outcome: bool = True) -> None:
        if _name(test) == "Equal" and type(expected := constant_of(test.args[1])) is bool:
            if test.args[0].dtype == BOOL and outcome:
                self.assume(test.args[0], expected)
        elif _is_comparison(test):
            sign, least = _ORDERS[_name(test)]
            sign, least = (sign, least) if outcome else (-sign, 1 - least)
            larger, smaller = test.args[::sign]
            (low, high), (lowest, highest) = self.of(larger), self.of(smaller)
            self._ranges[larger] = max(low, lowest + least), high
            self._ranges[smaller] = lowest, min(highest, high - least)

    def linear(self, name: str, args: list[ScalarStep]) -> Sum | None:
        """The result of arithmetic as a sum, if it cannot overflow."""
        a, b = self.sum_of(args[0]), self.sum_of(args[-1])
        if name in ("Add", "Sub"):
            terms = combined(a, b, 1 if name == "Add" else -1)
        elif name in ("Neg", "Pos", "Cast", "CastToExact"):
            terms = combined({}, a, -1 if name == "Neg" else 1)
        elif name == "Mul" and (a.keys() <= {None} or b.keys() <= {None}):
            a, b = (a, b) if b.keys() <= {None} else (b, a)
            terms = combined({}, a, b.get(None, 0))
        else:
            return None
        low, high = self.of_sum(terms)
        return terms if WHOLE[0] <= low and high <= WHOLE[1] else None

    def note(self, x: ScalarStep) -> None:
        """For a new `apply` step whose value is an integer."""
        name = _name(x)
        if any(y.dtype not in (INT, BOOL) for y in x.args):
            return
        if (terms := self.linear(name, list(x.args))) is not None:
            self._sums[x] = terms
            return
        ranges = list(map(self.of, x.args))
        (a, b), (c, d), found = ranges[0], ranges[-1], WHOLE
        if name == "Where":
            ends = [*self._given(x.args[0], True, x.args[1])]
            ends += self._given(x.args[0], False, x.args[2])
            found = min(ends), max(ends)
        elif name in ("Minimum", "Maximum"):
            better = min if name == "Minimum" else max
            found = better(a, c), better(b, d)
        elif name == "Mul" or (name == "FloorDivide" and c > 0):
            pairs = itertools.product((a, b), (c, d))
            ends = [p * q if name == "Mul" else p // q for p, q in pairs]
            found = min(ends), max(ends)
        elif name == "Mod" and c > 0:
            found = 0, d - 1
        if WHOLE[0] <= found[0] and found[1] <= WHOLE[1]:
            self._ranges[x] = found

    def _given(self, test: ScalarStep, outcome: bool, x: ScalarStep) -> Range:
        with self.block(None, None):
            self.assume(test, outcome)
            (low, high), (lowest, highest) = self.of(x), self._ranges.get(x, WHOLE)
        return max(low, lowest), min(high, highest)
