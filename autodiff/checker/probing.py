"""A user's function as a map between real vectors, and its slopes at one point."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients.arrays import Array, is_inexact

from ..core import trees
from ..core.errors import ArgumentError
from ..core.tracer import Tracer, detached
from ..core.values import as_array
from ..frontend.standins import stand_in_for
from .differences import Slopes, is_precise, refined, slopes_along, steps
from .objects import Argument
from .report import GradientCheckError
from .vectors import DOUBLE_EPS, Packing, plain, roundoff


class FlatFunction(NamedTuple):
    """`function` takes arrays laid out as `inputs`, and returns a list laid out as `outputs`."""

    function: Callable[..., list[Array]]
    inputs: Packing
    outputs: Packing


def _holds(x: Any, kinds: str) -> bool:
    is_array = hasattr(x, "__dlpack__") or hasattr(x, "__array__") or hasattr(x, "flags")
    is_numeric = isinstance(x, float | int | complex) or (is_array and not isinstance(x, type))
    return is_numeric and as_array(x).dtype.kind in kinds


def private(x: Any) -> Any:
    if isinstance(x, Tracer):
        return detached(plain(x))
    return copy.copy(x) if hasattr(x, "shape") and not isinstance(x, type) else x


def problem_of(
    f: Callable[..., Any], args: Sequence[Any], argnums: Collection[int], kwargs: dict[str, Any]
) -> FlatFunction:
    """`f` as a function of the floating-point leaves of the arguments in `argnums`."""
    arguments = [Argument(x, f"args[{n}]") for n, x in enumerate(args)]
    free: dict[tuple[int, int], str] = {}
    for n in sorted(argnums):
        each = enumerate(zip(arguments[n].leaves, arguments[n].names()))
        free |= {(n, i): name for i, (x, name) in each if _holds(x, "fc")}
        arguments[n].refuse_hidden_numbers(lambda x: _holds(x, "fc"))
    if not free:
        raise ArgumentError(
            "No argument holds floating-point numbers, so there is no derivative to check.",
            "write 2.0 for 2, or convert with .astype(float).",
        )

    def call(arrays: Sequence[Array], f: Callable[..., Any] = f) -> Any:
        given = dict(zip(free, arrays))
        filled = [
            argument.holding(
                [
                    given[n, i] if (n, i) in given else private(x)
                    for i, x in enumerate(argument.leaves)
                ]
            )
            for n, argument in enumerate(arguments)
        ]
        return f(*filled, **trees.tree_map(private, kwargs))

    inputs = Packing([arguments[n].leaves[i] for n, i in free], list(free.values()))
    results, nesting = trees.opened(call([detached(x) for x in inputs.templates]))
    kept = [i for i, y in enumerate(results) if _holds(y, "fc")]
    kept = kept or [i for i, y in enumerate(results) if _holds(y, "biu")]
    if not kept:
        raise ArgumentError("The function returned no numbers.", "return an array or a float.")

    def function(*arrays: Array) -> list[Array]:
        is_traced = isinstance(arrays[0], Tracer)
        found = trees.opened(call(arrays, stand_in_for(f) if is_traced else f))[0]
        return [found[i] for i in kept]

    outputs, names = [detached(plain(results[i])) for i in kept], trees.places(nesting, "result")
    return FlatFunction(function, inputs, Packing(outputs, [names[i] for i in kept]))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Trial points may lie outside the domain, which is no news to the user."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def with_progress(entries: Iterable[int]) -> Iterable[int]:
    from tqdm.auto import tqdm

    return tqdm(entries, desc="Finite differences", unit="entry", delay=2, leave=False)


class Probe:
    """Takes differences of a problem around `point`, in double precision if the function can."""

    def __init__(self, problem: FlatFunction, point: np.ndarray | None = None) -> None:
        self.problem, inputs, outputs = problem, problem.inputs, problem.outputs
        self.point = inputs.vector(inputs.templates) if point is None else point
        self.magnitudes = inputs.magnitudes(self.point)
        self.scales = np.where(self.magnitudes > 0, self.magnitudes, 1.0)
        self.scales[~np.isfinite(self.magnitudes)] = 0  # such entries stay where they are
        self.given_eps = max(inputs.eps, outputs.eps)
        self.widened, self.eps = False, self.given_eps  # `eps` is that of the differences
        self.value = outputs.vector(outputs.templates) if point is None else self.at(point)
        if inputs.eps > DOUBLE_EPS:
            with contextlib.suppress(Exception):  # compiled code may take only its own dtype
                self._widen()
        self.is_finite = np.isfinite(self.value)

    def _widen(self) -> None:
        results = self.problem.function(*self.problem.inputs.arrays(self.point, widened=True))
        value = self.problem.outputs.vector(results)
        size = np.max(np.abs(self.value), initial=0, where=np.isfinite(self.value))
        if np.allclose(value, self.value, 0, self.eps**0.5 * (1 + 10 * size), equal_nan=True):
            arrays = [plain(y) for y in results]
            self.widened, self.value = True, value
            self.eps = roundoff([y for y in arrays if is_inexact(y)])

    def at(self, point: np.ndarray) -> np.ndarray:
        """The function's values, or NaN where it refuses the point or changes its shapes."""
        function, inputs, outputs = self.problem
        try:
            return outputs.vector(function(*inputs.arrays(point, self.widened)))
        except Exception:
            return np.full(outputs.size, np.nan)

    def require_repeatable(self, calls: int) -> None:
        """Raise if the same arguments give other results, beyond the order of a parallel sum."""
        function, inputs, outputs = self.problem
        slack = 64 * self.eps * np.max(np.abs(self.value), initial=0, where=self.is_finite)
        for _ in range(calls):
            results = [plain(y) for y in function(*inputs.arrays(self.point, self.widened))]
            if [y.shape for y in results] != [y.shape for y in outputs.templates] or not (
                np.allclose(outputs.vector(results), self.value, 0, slack, equal_nan=True)
            ):
                raise GradientCheckError(
                    "The function is random or keeps state: two calls with the same arguments "
                    "gave different results, so differences say nothing about its derivative.",
                    "draw the random numbers once, outside the function, or make the generator "
                    "inside it with a fixed seed.",
                )

    def along(
        self, direction: np.ndarray, levels: int, thorough: bool = False, one_sided: bool = False
    ) -> Slopes:
        """The slopes along `direction`, from at most `2 * levels` calls."""
        moves = direction != 0
        origin = np.max(np.abs(self.point[moves] / direction[moves]), initial=0)

        def line(step: float) -> np.ndarray:
            is_barred = one_sided and step < 0
            return self.value + np.nan if is_barred else self.at(self.point + step * direction)

        distances = steps(levels, 0.137 if thorough else 0.2)  # a second opinion takes new steps
        return slopes_along(line, self.value, self.eps, distances, origin, thorough)

    def unit(self, i: int, length: float = 1.0) -> np.ndarray:
        direction = np.zeros(self.point.size)
        direction[i] = length
        return direction

    def by_entry(self, i: int, thorough: bool = False) -> Slopes:
        """The slopes with respect to input entry `i`."""
        scale, levels = self.scales[i], 50 if thorough else 13
        found = self.along(self.unit(i, scale), levels, thorough).scaled(1 / scale)
        if not self.is_small(i) or is_precise(found):
            return found
        return refined(found, self.on_unit_scale(i, thorough))

    def is_small(self, i: int) -> bool:
        """Such an entry may be small by chance, and not because its scale is."""
        return self.scales[i] < 0.01

    def on_unit_scale(self, i: int, thorough: bool = False) -> Slopes:
        """Steps away from zero only, since the sign may matter, as a time step's does."""
        sign = -1.0 if self.point[i] < 0 else 1.0
        found = self.along(self.unit(i, sign), 10, thorough, one_sided=True)
        return found._replace(value=sign * found.value)
