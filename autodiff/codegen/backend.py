"""What a program asks of a back end. `cpu/backend.py` and `cuda/backend.py` each supply it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gradients.arrays import Array, Shape

from .kernels import Launch
from .memory import Memory
from .passes.target import Target

Slots = list[Any]  # the arrays of one run


class ArenaPool(Protocol):
    def take(self) -> Array: ...

    def give_back(self, arena: Array, /) -> None: ...


class Backend(Protocol):
    TARGET: Target
    xp: Any  # the array library
    Arenas: Callable[[int], ArenaPool]  # from the size in bytes
    KernelSequence: Callable[[Sequence[Launch], Memory], Callable[[Slots], None]]
    compiled: Callable[[Any], Any]  # see `kernels.prepare`
    view: Callable[[Array, Shape, np.dtype, int, Shape], Array]  # with an offset and strides
