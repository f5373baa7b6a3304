"""The checker's error, and its wording."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import AutodiffError
from .vectors import Packing


class GradientCheckError(AutodiffError, AssertionError):
    """A derivative disagrees with finite differences, or differences cannot be taken."""

    __module__ = "autodiff"


class Mismatch(NamedTuple):
    """A wrong derivative: of an output entry or a sum, by an input entry or along many."""

    mode: str
    output: int | None
    input: int | None
    claimed: float
    measured: float
    error: float
    direction: np.ndarray


class Suspect(NamedTuple):
    """An operation that explains a mismatch."""

    problem: str
    fix: str
    line: str


def _table(mismatches: Sequence[Mismatch], inputs: Packing, outputs: Packing) -> list[str]:
    source = "jac" if mismatches[0].mode == "given" else "autodiff"
    rows = [("derivative of", "by", source, "differences", "")]
    for found in mismatches:
        ratio = found.claimed / found.measured if abs(found.measured) > 4 * found.error else np.nan
        rows.append(
            (
                "a weighted sum" if found.output is None else outputs.place(found.output),
                "a direction" if found.input is None else inputs.place(found.input),
                f"{found.claimed + 0:.8g}",
                f"{found.measured + 0:.8g} +- {found.error:.0e}",
                f"ratio {ratio + 0:.6g}" if np.isfinite(ratio) else "",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["    " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def failure(
    mismatches: Sequence[Mismatch],
    suspects: Sequence[Suspect],
    inputs: Packing,
    outputs: Packing,
    order: int,
    is_nearby: bool,
) -> GradientCheckError:
    what = "The derivative" if order == 1 else f"The derivative of order {order}"
    where = ", at a point just beside the arguments (which lie on a kink or an edge)"
    is_given = mismatches[0].mode == "given"
    whose = "from jac" if is_given else f"in {mismatches[0].mode} mode"
    lines = [
        f"{what} {whose} disagrees with finite differences"
        f"{where if is_nearby else ''}. The worst entries:",
        *_table(mismatches, inputs, outputs),
    ]
    if is_given:
        return GradientCheckError("\n".join(lines), "correct those entries of jac.")
    if not suspects:
        return GradientCheckError(
            "\n".join([*lines, "  No single operation's rule is at fault."]),
            "look for a value that leaves the tape (stop_gradient, rounding), or for a branch "
            "or a kink that makes the program differ from its formula at this very point.",
        )
    *others, last = suspects
    lines += [f"  {suspect.problem}\n  at {suspect.line}" for suspect in others]
    return GradientCheckError("\n".join([*lines, f"  {last.problem}"]), last.fix, last.line)
