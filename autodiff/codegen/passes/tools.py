"""What the lowering of one op works with."""

from collections.abc import Callable
from typing import NamedTuple

from gradients.op import Op

from ..values import Builder, Value
from .checks import Checks
from .reductions import Reducer
from .target import Target


class Tools(NamedTuple):
    builder: Builder
    checks: Checks
    reducer: Reducer
    target: Target


Lowered = Value | tuple[Value, ...] | None  # None leaves the op to the library
Lowerings = dict[Op, Callable[..., Lowered]]  # each takes the tools, the node and its arguments
