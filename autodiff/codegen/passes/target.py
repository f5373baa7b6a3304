"""What the passes need to know of a back end."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from gradients.arrays import Array

from ...graph.nodes import Node
from ..values import KERNEL_DTYPES


class DeviceLibrary(Protocol):
    """Routines on real device arrays. See `cuda/library.py`."""

    def multiply(self, a: Array, b: Array) -> Array: ...

    def factorise(self, a: Array) -> tuple[Array, Array]: ...

    def substitute(
        self, factors: tuple[Array, Array], right: Array, is_transposed: bool
    ) -> Array: ...

    def invert(self, factors: tuple[Array, Array]) -> Array: ...

    def sign_and_logarithm(self, factors: tuple[Array, Array]) -> Array: ...


class Target(NamedTuple):
    resident: tuple[type, ...]  # the types of array whose memory it can address
    tiled_products: range = range(0)
    product_tile: tuple[int, int, int] = (1, 1, 1)  # rows, columns and depth
    upload: Callable[..., Array] | None = None  # makes a host scalar resident
    is_host: bool = False  # so kernels can gather, scatter, scan and call NumPy's C loops
    has_lapack: bool = False
    is_blas_faster: Callable[[np.dtype], bool] | None = None  # at large products
    library: DeviceLibrary | None = None
    generates: bool = True  # if not, the library does everything but take views

    def holds(self, node: Node) -> bool:
        is_array = issubclass(node.form, self.resident)
        return is_array and 0 not in node.shape and node.dtype.kind in "biufc"

    def computes_on(self, node: Node) -> bool:
        return self.generates and node.dtype in KERNEL_DTYPES and self.holds(node)
