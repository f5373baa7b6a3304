"""Roots and fixed points: SciPy finds one, and its equation gives it a derivative."""

from collections.abc import Callable
from typing import Any

from gradients.arrays import Array, is_complex

from ..core.values import as_array
from ..frontend.dispatch.operands import array
from ..transforms.callbacks.surroundings import differentiators
from ..transforms.implicit import followed_root
from ..transforms.inverses import Equations
from ..transforms.packing import packed, unpacked
from .calls import Arguments, Bound, Routine, bind_callbacks, extra_arguments, solved, solves
from .results import by_product

OPTIMIZE = "scipy.optimize"
CONVERGE = "start nearer to the solution, allow more iterations, or ask for a smaller tolerance."


def _followed(
    routine: Routine,
    residual: Callable[[Array], Any],
    root: Any,
    failure: str | None,
    is_elementwise: bool = False,
) -> Array:
    if not differentiators():
        return root
    x = as_array(root)
    x = x * 1.0 if x.dtype.kind in "iu" else x  # a solver that starts on the root may return that
    error_at = lambda vector: packed([residual(*unpacked(vector, [x]))])
    solution = f"The result of {routine.__name__}"
    equations = Equations(error_at, solution, "its function", CONVERGE, is_elementwise)
    return unpacked(followed_root(equations, packed([x]), failure), [x])[0]


def _first(function: Bound, returns_more: Any) -> Callable[[Array], Any]:
    """A function may return its derivatives too, which SciPy is told by a flag in their place."""
    if callable(returns_more) or not returns_more:
        return function
    return lambda x: function(x)[0]


def _complaint(report: Any) -> str | None:
    return None if report.converged else f"SciPy says: {report.flag}."


def failure_of(result: Any) -> str | None:
    return None if result.success else f"SciPy says: {' '.join(str(result.message).split())}"


@solves(OPTIMIZE, "brentq brenth bisect ridder toms748")
def _bracketed(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "f", "", extra_arguments(given))
    root, report = solved(routine, given | {"full_output": True})
    report.root = root = _followed(routine, f, root, _complaint(report), True)
    return (root, report) if given.get("full_output") else root


@solves(OPTIMIZE, "newton")
def _newton(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "func", "fprime fprime2", given.pop("args", ()))
    if array(given["x0"]).size == 1:
        root, report = solved(routine, given | {"full_output": True})
        report.root = root = _followed(routine, f, root, _complaint(report))
        return (root, report) if given.get("full_output") else root
    kinds: list[type] = []

    def on_arrays(**plain: Any) -> Any:
        result = routine(**plain)
        kinds[:] = [type(result)]
        return tuple(result) if given.get("full_output") else (result,)

    root, *rest = solved(on_arrays, given)
    root = _followed(routine, f, root, None, is_elementwise=not is_complex(root))
    return kinds[0](root, *rest) if rest else root


@solves(OPTIMIZE, "root_scalar")
def _root_scalar(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "f", "fprime fprime2", extra_arguments(given))
    report = solved(routine, given)
    residual = _first(f, given.get("fprime2") is True or given.get("fprime"))
    report.root = _followed(routine, residual, report.root, _complaint(report))
    return report


@solves(OPTIMIZE, "fixed_point")
def _fixed_point(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "func", "", given.pop("args", ()))
    return _followed(routine, lambda x: array(f(x)) - x, solved(routine, given), None)


@solves(OPTIMIZE, "fsolve")
def _fsolve(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "func", "fprime", extra_arguments(given))
    if not given.get("full_output"):
        return _followed(routine, f, solved(routine, given), None)
    x, report, status, message = solved(routine, given)
    x = _followed(routine, f, x, None if status == 1 else f"SciPy says: {message}")
    for name in ("fjac", "r", "qtf"):
        report[name] = by_product(report[name], x, "fsolve", name)
    return x, report, int(status), message


@solves(OPTIMIZE, "root")
def _root(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "fun", "jac", extra_arguments(given))
    result = solved(routine, given)
    result.x = _followed(routine, _first(f, given.get("jac")), result.x, failure_of(result))
    for name in result.keys() & {"fjac", "r", "qtf", "cov_x"}:
        result[name] = by_product(result[name], result.x, "root", name)
    return result


@solves(
    OPTIMIZE,
    "newton_krylov anderson broyden1 broyden2 diagbroyden excitingmixing linearmixing",
)
def _large_scale(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "F", "", ())
    return _followed(routine, f, solved(routine, given), None)
