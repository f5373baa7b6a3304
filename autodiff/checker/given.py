"""A gradient or a Jacobian that the user has written, as claims that differences can test."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from gradients.arrays import Array, is_complex

from ..core import trees
from ..core.errors import ArgumentError
from ..transforms.arguments import Argnums, Chosen
from .objects import Argument
from .probing import FlatFunction, private, problem_of
from .vectors import on_host

Block = Any  # a matrix, dense or sparse, with a row per output entry and a column per input entry
Derivative = Callable[[Sequence[Array]], list[list[Block]]]

_FIX = "return what ad.jacobian(fun) would: an array of shape y.shape + x.shape for each x and y."


def problem_with_derivative(
    fun: Callable[..., Any], jac: Any, args: Sequence[Any], argnums: Argnums
) -> tuple[FlatFunction, Derivative]:
    """With `jac=True`, `fun` returns its value and its derivative."""
    if jac is True:
        both = fun
        fun, jac = (lambda *args: _pair(both(*args))[0]), (lambda *args: _pair(both(*args))[1])
    if not callable(jac):
        raise ArgumentError(
            f"jac is a {type(jac).__name__}, and not a function.",
            "pass the function that computes the derivative, since it is called at several points.",
        )
    chosen = Chosen(args, argnums)
    others = [Argument(None if n in chosen.places else x, "") for n, x in enumerate(args)]
    names = [trees.places(s, f"args[{n}]") for n, s in zip(chosen.places, chosen.structures)]

    def called(f: Callable[..., Any], arrays: Sequence[Array]) -> Any:
        rest = [other.holding(list(map(private, other.leaves))) for other in others]
        result = f(*chosen.among(rest, arrays))
        # As SciPy does, take a list of numbers for an array.
        return np.array(result) if f is fun and _is_row(result) else result

    problem = problem_of(
        lambda *flat: called(fun, flat), chosen.arrays, range(len(chosen.arrays)), {}
    )
    problem.inputs.names = [name for some in names for name in some]
    nesting = trees.opened(called(fun, list(map(private, chosen.arrays))))[1]
    kept = list(map(trees.places(nesting, "result").index, problem.outputs.names))

    def derivative(arrays: Sequence[Array]) -> list[list[Block]]:
        rows = trees.flatten_like(
            nesting, called(jac, list(map(private, arrays))), "the result of jac"
        )
        return [
            [
                _block(d, y, x, name)
                for d, x, name in zip(_by_input(chosen, rows[i]), arrays, problem.inputs.names)
            ]
            for i, y in zip(kept, problem.outputs.templates)
        ]

    return problem, derivative


def _is_row(x: Any) -> bool:
    return isinstance(x, list | tuple) and all(map(np.isscalar, x))


def _pair(result: Any) -> Sequence[Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ArgumentError(
            "With jac=True the function must return a pair.", "return (value, derivative)."
        )
    return result


def _by_input(chosen: Chosen, row: Any) -> list[Any]:
    rows = [row] if chosen.is_single else row
    if not isinstance(rows, tuple | list) or len(rows) != len(chosen.places):
        raise ArgumentError(
            f"jac must return {len(chosen.places)} derivatives.", "give one for each of argnums."
        )
    pairs = zip(chosen.structures, rows)
    return [d for pair in pairs for d in trees.flatten_like(*pair, "the result of jac")]


def _block(given: Any, y: Array, x: Array, name: str) -> Block:
    shape = y.size, x.size
    if given is None:
        return np.broadcast_to(0.0, shape)
    block = given.tocsc() if hasattr(given, "tocsc") else on_host(given)
    squeezed = lambda lengths: [n for n in lengths if n != 1]
    fits = squeezed(block.shape) in (squeezed(y.shape + x.shape), squeezed(shape))
    if not fits or block.dtype.kind not in "biufc":
        raise ArgumentError(
            f"For {name}, jac returned {block.dtype} of shape {block.shape}, but numbers of shape "
            f"{y.shape + x.shape} are needed.",
            _FIX,
        )
    block = block.reshape(shape) * 1.0
    block = block.tocsc() if hasattr(block, "tocsc") else block
    return block.conj() if is_complex(x) and not is_complex(y) else block


class Given:
    name = "given"

    def __init__(self, problem: FlatFunction, arrays: list[Array], derivative: Derivative) -> None:
        self.problem, self._derivative, self._blocks = problem, derivative, derivative(arrays)

    def _sums(self, direction: np.ndarray, product: Callable[[Block, Array], Array]) -> list[Array]:
        """Columns that do not move are left out, since they may be infinite."""
        moves = [on_host(x).ravel() for x in self.problem.inputs.arrays(direction, widened=True)]
        return [
            sum(product(block[:, np.flatnonzero(v)], v[v != 0]) for block, v in zip(row, moves))
            for row in self._blocks
        ]

    def along(self, direction: np.ndarray) -> np.ndarray:
        each = zip(
            self._sums(direction, lambda block, v: block @ v), self.problem.outputs.templates
        )
        return np.concatenate([(d + 0j).view(float) if is_complex(y) else d.real for d, y in each])

    def terms(self, direction: np.ndarray) -> np.ndarray:
        squares = lambda block, v: _squared(abs(block)) @ np.abs(v) ** 2
        each = zip(self._sums(direction, squares), self.problem.outputs.templates)
        return np.concatenate([np.repeat(np.sqrt(d), 1 + is_complex(y)) for d, y in each])

    def rows(self, values: np.ndarray, bound: bool = False) -> np.ndarray:
        return values

    def output(self, row: int) -> int | None:
        return row

    def moved_to(self, arrays: list[Array]) -> Self:
        return type(self)(self.problem, arrays, self._derivative)


def _squared(block: Block) -> Block:
    return block.power(2) if hasattr(block, "power") else block**2
