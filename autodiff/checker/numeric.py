"""`numeric_gradient`: what `grad` gives, from finite differences alone."""

from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from gradients.arrays import Array

from ..core import trees
from ..core.errors import ArgumentError
from ..core.tracer import is_differentiated
from ..transforms.arguments import Argnums, Chosen, checked_argnums
from ..transforms.wrapping import Transformed
from .probing import Probe, problem_of, quietly, with_progress

P = ParamSpec("P")


def _undifferentiated(tree: Any) -> Any:
    if any(map(is_differentiated, trees.opened(tree, trees.is_traced)[0])):
        raise ArgumentError(
            "numeric_gradient got a traced value, but it takes differences of plain numbers.",
            "call it outside grad. For a second derivative, write numeric_gradient(ad.grad(f)).",
        )
    return tree


def _numeric_gradient(f: Callable[..., Any], argnums: Argnums, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    chosen = Chosen(args, argnums)
    _undifferentiated((args, kwargs))

    def checked(flat: list[Array], others: list[Any], /, **kwargs: Any) -> Any:
        """The results show a traced value that `f` closes over."""
        return _undifferentiated(f(*chosen.among(others, flat), **kwargs))

    others = [None if n in chosen.places else x for n, x in enumerate(args)]
    problem = problem_of(checked, (chosen.leaves, others), [0], kwargs)
    inputs, outputs = problem.inputs, problem.outputs
    weights = outputs.vector([np.ones(y.shape) for y in outputs.templates])
    with quietly():
        probe = Probe(problem)
        probe.require_repeatable(4)
        entries = with_progress(range(inputs.size))
        slopes = [weights @ probe.by_entry(i).value for i in entries]
    return chosen.nested(inputs.arrays(np.array(slopes, float)))


def numeric_gradient(fun: Callable[P, Any], argnums: Argnums = 0) -> Callable[P, Any]:
    """The gradient of `fun` by finite differences, with steps chosen for each entry.

    It never traces `fun`, which may run any code. Several outputs are summed, as a tape does.
    """
    return Transformed(_numeric_gradient, fun, checked_argnums(argnums))
