"""What a program asks of the CPU."""

import functools
import weakref
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from gradients.arrays import Array, Shape

from ..kernels import Kernel, NativeKernel, Product, Store
from ..passes.target import Target
from ..values import CoreLoop, Fourier, LapackCall, Scan
from . import calibration, emission, fourier, lapack, nests, scans, ufuncs
from .driver import KernelSequence
from .machine import Code
from .products import Tiling

__all__ = ["TARGET", "Arenas", "KernelSequence", "compiled", "view", "xp"]

xp = np
_WORTH_FREEING = 2**20  # bytes
_NATIVE: dict[type, Callable[..., tuple[str, int, int]]] = {
    Scan: scans.source,
    Fourier: fourier.source,
    CoreLoop: ufuncs.core_loop,
}


class Compiled(NamedTuple):
    code: Code
    chunks: int
    work: int  # roughly, in instructions
    partials: dict[Store, tuple[int, int]]


@functools.lru_cache(2048)  # of about 60 kB each
def compiled(kernel: Kernel | NativeKernel | Product | LapackCall) -> Compiled:
    if isinstance(kernel, NativeKernel):
        source, chunks, work = _NATIVE[type(kernel.job)](kernel, kernel.job)
        return Compiled(Code(source), chunks, work, {})
    if isinstance(kernel, LapackCall):
        return Compiled(Code(lapack.source(kernel)), 1, lapack.work(kernel), {})
    if isinstance(kernel, Product):
        tiling = Tiling(kernel)
        return Compiled(Code(tiling.source()), tiling.chunks, tiling.work, {})
    nest = nests.plan(kernel)
    partials = {store: (nest.chunks, pitch) for store, pitch in nest.pitches.items()}
    return Compiled(Code(emission.source(nest)), nest.chunks, nest.work, partials)


TARGET = Target(
    (np.ndarray, np.generic),
    tiled_products=range(65, 2**34),  # past that, contending with BLAS's threads costs little
    is_host=True,
    is_blas_faster=functools.partial(calibration.is_blas_faster, compiled),
    has_lapack=lapack.AVAILABLE,
)


class Arenas:
    """Kept between runs, since new pages are slow. Runs at the same time get one each.

    All programs draw on one stock, so that together they hold what the largest needs.
    """

    idle: ClassVar[list[Array]] = []
    give_back = idle.append

    def __init__(self, size: int) -> None:
        self.size = size
        if size >= _WORTH_FREEING:
            weakref.finalize(self, self.idle.clear)

    def take(self) -> Array:
        try:
            if len(arena := self.idle.pop()) >= self.size:
                return arena
            del arena
        except IndexError:
            pass
        memory = np.empty(self.size + 64, np.uint8)
        return memory[-memory.ctypes.data % 64 :]


def view(array: Array, shape: Shape, dtype: np.dtype, offset: int, strides: Shape) -> Array:
    return np.ndarray(shape, dtype, array, offset, strides)
