"""Reverse mode as functions: `grad`, `value_and_grad`, `vjp` and `stop_gradient`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec

from numpy import float64

from gradients import steps
from gradients.arrays import Array, device_of, filled

from ..core import trees
from ..core.entry import entry_point
from ..core.errors import ArgumentError
from ..core.record import Slot
from ..core.registry import GradientRegistry
from ..core.tape import ReverseTrace
from ..core.tracer import Tracer, detached
from ..core.values import as_array, direction, fresh
from ..frontend.standins import confine
from .arguments import Argnums, Chosen, checked_argnums, split_aux, untraced
from .stores import hand_back
from .wrapping import Transformed

P = ParamSpec("P")

_ONE = float64(1)


class TapedRun:
    """One run of a function under a tape, ready to be pulled back."""

    def __init__(
        self,
        f: Callable[..., Any],
        chosen: Chosen,
        kwargs: dict[str, Any],
        has_aux: bool = False,
        registry: GradientRegistry | None = None,
    ) -> None:
        self.targets: list[Tracer[Slot] | None]
        self.chosen, self.tape = chosen, ReverseTrace(registry=registry)
        confine(self.tape, f, chosen.args, kwargs)
        with self.tape as tape:
            inputs = list(map(tape.follow, chosen.arrays))
            self.sources = [x.link for x in inputs]
            result, aux = split_aux(chosen.call(f, inputs, kwargs), has_aux)
            leaves, self.structure = trees.opened(result)
            is_scalar = type(result) is Tracer and type(result.held) is float64
            if is_scalar := is_scalar and result.owner is tape and result.origin is None:
                self.targets, self.outputs = [Tracer(tape, result.held, result.link)], [result.held]
            else:
                self.targets = [tape.own_layer(detached(y)) for y in leaves]
        if not is_scalar:
            self.outputs = [detached(as_array(y)) for y in leaves]
        self.aux = untraced(aux) if has_aux else None

    def pull_back(
        self,
        weights: Sequence[Array | None],
        free: bool,
        masks: Sequence[Array | None] = (),
        keeps_stores: bool = False,
    ) -> list[Array]:
        """One gradient per chosen array, from one weight per output."""
        each = zip(self.targets, weights, masks or [None] * len(weights))
        seeds = [(y, g, mask) for y, g, mask in each if y is not None and g is not None]
        boxes = self.tape.pull_back(seeds, self.sources, free)
        for copy, part in self.chosen.copies if keeps_stores else ():
            hand_back(copy, [box.held is not None for box in boxes[part]])
        for box, x in zip(boxes, self.chosen.arrays):
            if box.held is None:
                box.held = filled(0, x.shape, x.dtype, x)
        return list(map(fresh, boxes, self.chosen.leaves))


class GradOptions(NamedTuple):
    argnums: Argnums
    has_aux: bool
    registry: GradientRegistry | None


def _value_and_grad(f: Callable[..., Any], options: GradOptions, args: Any, kwargs: Any) -> Any:
    run = TapedRun(f, Chosen(args, options.argnums), kwargs, options.has_aux, options.registry)
    loss = _scalar_loss(run)
    run.chosen.let_go()
    seed = _ONE if type(loss) is float64 else filled(1, loss.shape, loss.dtype, loss)
    gradients = run.chosen.nested(run.pull_back([seed], free=True, keeps_stores=True))
    if loss.shape:
        loss = loss[(0,) * loss.ndim]
    return (loss, run.aux) if options.has_aux else loss, gradients


def _scalar_loss(run: TapedRun) -> Array:
    if not run.structure.is_leaf():
        raise ArgumentError(
            f"grad needs one scalar, but the function returned {trees.sketch(run.structure)}.",
            "return the loss alone, or return (loss, aux) and pass has_aux=True.",
        )
    (loss,) = run.outputs
    if loss.size != 1:
        raise ArgumentError(
            f"grad needs a scalar, but the function returned shape {loss.shape}.",
            "reduce it with np.sum or np.mean, or use ad.jacobian or ad.vjp.",
        )
    if loss.dtype.kind not in "fiub":
        raise ArgumentError(
            f"grad needs a real number, but the function returned {loss.dtype}.",
            "return np.real(z) or np.abs(z) ** 2, or use ad.vjp.",
        )
    return loss


def _grad(f: Callable[..., Any], options: GradOptions, args: Any, kwargs: Any) -> Any:
    value, gradients = _value_and_grad(f, options, args, kwargs)
    return (gradients, value[1]) if options.has_aux else gradients


def grad(
    fun: Callable[P, Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    *,
    registry: GradientRegistry | None = None,
) -> Callable[P, Any]:
    """The gradient of a scalar function. With `has_aux`, it returns `(gradient, aux)`."""
    return Transformed(_grad, fun, GradOptions(checked_argnums(argnums), has_aux, registry))


def value_and_grad(
    fun: Callable[P, Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    *,
    registry: GradientRegistry | None = None,
) -> Callable[P, tuple[Any, Any]]:
    """Like `grad`, but returns `(value, gradient)`, or `((value, aux), gradient)`."""
    return Transformed(
        _value_and_grad, fun, GradOptions(checked_argnums(argnums), has_aux, registry)
    )


@entry_point
def vjp(
    fun: Callable[..., Any],
    *primals: Any,
    has_aux: bool = False,
    registry: GradientRegistry | None = None,
) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from its output's gradient to one gradient per primal."""
    run = TapedRun(fun, Chosen(primals, range(len(primals))), {}, has_aux, registry)

    @entry_point
    def pullback(cotangent: Any) -> tuple[Any, ...]:
        given = trees.flatten_like(run.structure, cotangent, "the cotangent")
        with device_of(*run.chosen.arrays):
            weights = [
                None if y is None or g is None else direction(g, y, "The cotangent")
                for g, y in zip(given, run.targets)
            ]
            return run.chosen.nested(run.pull_back(weights, free=False))

    output = run.structure.unflatten(run.outputs)
    return (output, pullback, run.aux) if has_aux else (output, pullback)


def stop_gradient(x: Any) -> Any:
    """The same values, with no derivative. Plain code may read them."""
    return trees.tree_map(
        lambda leaf: steps.stop_gradient(leaf) if isinstance(leaf, Tracer) else leaf,
        x,
        trees.is_traced,
    )
