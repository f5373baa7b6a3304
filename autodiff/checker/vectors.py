"""Arrays of any dtype and device, taken together as one real vector on the host."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from gradients.arrays import Array, is_complex, is_inexact, namespace

from ..core.tracer import Tracer, layers
from ..core.values import as_array

DOUBLE_EPS = 2.0**-52


def plain(x: Array) -> Array:
    """The array beneath any traces, on its own device."""
    for layer in layers(x):
        if layer.owner.active and not layer.owner.differentiates:
            layer.owner.release(layer, "array")  # jit guards the numbers, and vmap refuses
    return as_array(x.concrete() if isinstance(x, Tracer) else x)


def on_host(x: Array) -> np.ndarray:
    x = plain(x)
    return np.asarray(x) if namespace(x) is np else cast(Any, x).get()


def real_entries(x: Array) -> np.ndarray:
    """A flat copy in double precision, in which a complex entry takes two places."""
    return on_host(x).astype(complex if is_complex(x) else float, order="C").ravel().view(float)


def roundoff(arrays: Sequence[Array]) -> float:
    """The relative precision of the coarsest array, as far as double precision can see it."""
    return max([DOUBLE_EPS, *(float(np.finfo(x.dtype).eps) for x in arrays if is_inexact(x))])


class Packing:
    """Where the entries of some named arrays lie in the vector."""

    def __init__(self, arrays: Sequence[Array], names: Sequence[str]) -> None:
        self.templates, self.names = [plain(x) for x in arrays], names
        self.sizes = [math.prod(x.shape) * (1 + is_complex(x)) for x in self.templates]
        self.starts = np.cumsum([0, *self.sizes])
        self.size = int(self.starts[-1])
        self.eps = roundoff(self.templates)

    def vector(self, arrays: Sequence[Array]) -> np.ndarray:
        parts = [np.empty(0)]
        for x, like in zip(map(plain, arrays), self.templates, strict=True):
            if x.shape != like.shape or is_complex(x) > is_complex(like):
                raise ValueError("an array changed its shape, or became complex")
            parts.append(real_entries(x + 0j if is_complex(like) > is_complex(x) else x))
        return np.concatenate(parts)

    def arrays(self, vector: np.ndarray, widened: bool = False) -> list[Array]:
        """New arrays like the templates, or in double precision if `widened`."""
        found = []
        for like, start, size in zip(self.templates, self.starts, self.sizes):
            part = vector[start : start + size].view(complex if is_complex(like) else float)
            xp, dtype = namespace(like), part.dtype if widened else like.dtype
            x = xp.empty_like(like, dtype)  # keeps the order in memory, which f may depend on
            x[...] = xp.asarray(part.reshape(like.shape))
            found.append(x[()] if isinstance(like, np.generic) else x)
        return found

    def magnitudes(self, vector: np.ndarray) -> np.ndarray:
        """Each entry's absolute value. Both parts of a complex entry get the whole one's."""
        parts = [
            np.repeat(np.abs(on_host(x)).ravel(), 1 + is_complex(x))
            for x in self.arrays(vector, widened=True)
        ]
        return np.concatenate([np.empty(0), *parts])

    def place(self, i: int) -> str:
        """Entry `i` as Python would spell it: `args[0]['w'][2, 1].imag`."""
        leaf = int(np.searchsorted(self.starts, i, side="right")) - 1
        like = self.templates[leaf]
        entry, part = divmod(i - int(self.starts[leaf]), 1 + is_complex(like))
        index = ", ".join(map(str, np.unravel_index(entry, like.shape))) if like.shape else ""
        suffix = (".real", ".imag")[part] if is_complex(like) else ""
        return self.names[leaf] + (f"[{index}]" if index else "") + suffix
