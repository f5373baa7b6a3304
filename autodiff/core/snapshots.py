"""Copies of plain arrays, which their owner may change after an op has read them."""

import weakref
from typing import Any

import numpy as np
from numpy import generic, ndarray

from gradients.arrays import Array, has_memory, namespace

from .tracer import Tracer, detached, live

_TINY = 256  # bytes: not worth sharing
_frozen: set[int] = set()  # the ids of the arrays that own frozen memory


def constant(a: Any) -> Array:
    """A frozen copy of `a`, which tapes and `jit` neither copy nor check for changes."""
    xp = namespace(a)
    if xp is np:
        source = np.asarray(live(a))
        # Memory that belongs to a bytes object cannot be made writeable again.
        owner = np.frombuffer(source.tobytes(), source.dtype)
        frozen = owner.reshape(source.shape)
    else:
        owner = frozen = xp.array(a)
    _frozen.add(id(owner))
    weakref.finalize(owner, _frozen.discard, id(owner))
    return frozen


def is_frozen(a: Array) -> bool:
    return id(a if a.base is None else a.base) in _frozen


def same_bits(a: ndarray, b: ndarray) -> bool:
    """Equality that tells NaNs and signed zeros apart, for arrays of one shape and dtype."""
    if a.nbytes <= 16384 or a.itemsize not in (1, 2, 4, 8):
        return a.tobytes() == b.tobytes()
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


class Snapshots:
    """Takes snapshots, and shares one among the uses of an array that has not changed."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Any, ...], ndarray] = {}

    def take(self, x: Any) -> Array:
        if type(x) is ndarray and x.base is None and x.nbytes > _TINY and id(x) not in _frozen:
            return self._shared(x, id(x))
        if isinstance(x, Tracer):
            return type(x)(x.owner, x.held, x.link)
        if not has_memory(x):
            return detached(x)
        if isinstance(x, generic) or is_frozen(x):
            return x
        if 0 in x.strides and x.size > 1:
            distinct = x[tuple(slice(None) if step else slice(1) for step in x.strides)]
            if distinct.size < x.size:
                return namespace(x).broadcast_to(self.take(distinct), x.shape)
        if type(x) is not ndarray or x.nbytes <= _TINY:
            return x.copy("K")  # comparing on a device would wait for it
        return self._shared(x, x.ctypes.data)

    def _shared(self, x: ndarray, address: int) -> ndarray:
        place = (address, x.shape, x.strides, x.dtype)
        snapshot = self._latest.get(place)
        if snapshot is None or not same_bits(snapshot, x):
            snapshot = self._latest[place] = x.copy("K")
        return snapshot

    def clear(self) -> None:
        self._latest.clear()


class NoSnapshots(Snapshots):
    """For values that nobody can change, or that will not be kept."""

    def take(self, x: Any) -> Array:
        return detached(x) if isinstance(x, Tracer) else x
