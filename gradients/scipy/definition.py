"""Defining the op of a `scipy.special` ufunc."""

import scipy.special

from ..op import UFUNC_OPS, Formula, Op, elementwise

# By ufunc: its op, and the inputs in which no derivative is known. The front end refuses those.
RESTRICTED: dict[Formula, tuple[Op, tuple[int, ...]]] = {}


def special(name: str, *partials: Formula | None, overflows: bool = False) -> Op:
    """The op of `scipy.special.<name>`. A partial of None is unknown, not zero."""
    ufunc = getattr(scipy.special, name)
    op = elementwise(name.title().replace("_", ""), ufunc, *partials, overflows=overflows)
    unknown = tuple(i for i, partial in enumerate(partials) if partial is None)
    if unknown:
        RESTRICTED[ufunc] = UFUNC_OPS.pop(ufunc), unknown
    return op
