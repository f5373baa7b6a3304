"""All the paths through a callback, each recorded when a point first takes it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array

from ...codegen.passes.checks import OffPath
from ...core.tracer import numbers
from ...core.values import as_array
from ..batching import unbatched
from .paths import LeftPath, Path
from .recording import Captures, record
from .source import written


class Unrecorded(OffPath):
    """A point takes a path that was not seen while the Python could still be called."""


def _flagged(values: Sequence[Array], flags: Sequence[bool]) -> list[tuple[Array, bool]]:
    return [(x, i < len(flags) and flags[i]) for i, x in enumerate(values)]


class Callback:
    """`function(*args)`, as a pure function of `args` and of a list of values.

    With `Captures`, the values are those that it has reached. Otherwise `source` flags those that
    have derivatives, and the function takes the list as its last argument. `moves` flags the
    arguments likewise, and `orders` is the least number of derivatives that will be taken.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        source: Captures | Sequence[bool],
        moves: Sequence[bool] = (),
        orders: int = 0,
    ) -> None:
        self.function, self.source, self.moves, self.orders = function, source, moves, orders
        self.paths: list[Path] = []
        self.points: list[Sequence[Array]] = []  # at which they were recorded
        self._pins = False
        self._written: dict[tuple[Path, bool], Callable[..., Any]] = {}

    def given(self, values: Sequence[Array], with_switches: bool = False) -> "Evaluator":
        return Evaluator(self, values, with_switches)

    def traced(self, args: Sequence[Any], values: Sequence[Any]) -> Any:
        """The result, for arguments and values that may be traced."""
        plain = self.given([numbers(unbatched(x)) for x in values])
        with np.errstate(all="ignore"):
            plain(*(numbers(unbatched(x)) for x in args))
        assert plain.path is not None
        return plain.path.at([as_array(x) for x in args], self.completed(values))

    def groups(self, args: Sequence[Array], values: Sequence[Array]) -> list[tuple[Path, Array]]:
        """Plain points, along axis 0, by their paths."""
        point = lambda i: [x[i] for x in args]
        pending = [(self.after(None, None, point(0), values), np.arange(len(args[0])))]
        found: dict[Path, list[Array]] = {}
        while pending:
            path, points = pending.pop()
            if not path.can_batch:
                plain = self.given(values)
                for i in points:
                    plain(*point(i))
                    found.setdefault(plain.path or path, []).append([i])
                continue
            parts = path.divide([x[points] for x in args], self.completed(values))
            if parts is None:
                found.setdefault(path, []).append(points)
            for fork, part in (parts or {}).items():
                first = point(points[part[0]])
                onward = path if fork is None else self.after(path, fork, first, values)
                pending.append((onward, points[part]))
        return [(path, np.concatenate(parts)) for path, parts in found.items()]

    def completed(self, values: Sequence[Any]) -> Sequence[Any]:
        """With the numbers of whatever has been reached since `values` were listed."""
        if isinstance(self.source, Captures):
            return [*values, *self.source.numbers[len(values) :]]
        return values

    def after(
        self, path: Path | None, fork: Hashable, args: Sequence[Array], values: Sequence[Array]
    ) -> Path:
        """The path to try next for a point that has left `path`, or else the first one."""
        if path is None and self.paths:
            return self.paths[0]
        if path is not None and fork in path.forks:
            return path.forks[fork]
        if isinstance(self.source, Captures) and not self.source.is_open:
            raise Unrecorded
        new = self._recorded(args, values)
        self.points.append([x.copy() for x in args])
        self.paths.append(new)
        if path is not None:
            path.forks[fork] = new
        return new

    def _recorded(self, args: Sequence[Array], values: Sequence[Array]) -> Path:
        """Code that cannot trace a time, say, gets it plain. Its path holds for that time alone."""
        captures = self.source if isinstance(self.source, Captures) else None
        source = self.source if isinstance(self.source, Captures) else _flagged(values, self.source)
        flagged = _flagged([x.copy() for x in args], self.moves)
        try:
            return record(self.function, flagged, source, self.orders, self._pins)
        except Exception:
            if self._pins or captures is None or captures.is_recorded:
                raise
        self._pins = True
        return self._recorded(args, values)

    def function_of(self, path: Path, values: Sequence[Array], with_switches: bool) -> Any:
        if (path, with_switches) not in self._written:
            self._written[path, with_switches] = written(path, with_switches)
        with np.errstate(all="ignore"):  # the path may turn out not to be taken
            return self._written[path, with_switches](self.completed(values))


class Evaluator:
    """A callback at plain points. `path` is that of the latest, which is tried first."""

    def __init__(self, callback: Callback, values: Sequence[Array], with_switches: bool) -> None:
        self.path: Path | None = None
        self.callback, self.values, self._with_switches = callback, values, with_switches
        self._functions: dict[Path, Callable[..., Any]] = {}
        self._latest: Callable[..., Any] = _no_path

    def __call__(self, *args: Any) -> Any:
        try:
            return self._latest(*args)
        except (LeftPath, Unrecorded):
            pass
        return self._search([x if type(x) is np.ndarray else np.asarray(x)[()] for x in args])

    def _search(self, args: Sequence[Array]) -> Any:
        path, fork, known = None, None, len(self.callback.paths)
        while True:
            path = self.callback.after(path, fork, args, self.values)
            if path not in self._functions:
                function = self.callback.function_of(path, self.values, self._with_switches)
                self._functions[path] = function
            self.path, self._latest = path, self._functions[path]
            try:
                return self._latest(*args)
            except LeftPath as left:
                (fork,) = left.args
            except Unrecorded:  # in a solve inside this callback
                fork = None
            if path in self.callback.paths[known:]:
                raise Unrecorded  # it has just been recorded at this very point


def _no_path(*args: Any) -> Any:
    raise LeftPath(None)
