"""A stand-in for CuPy on the host: its public shape and its refusals, computed by NumPy.

It finds rules that allocate on the host, wait for a device or use what CuPy lacks. It shows
nothing about kernels, streams or memory.
"""

import sys
import types

import numpy

from . import cuda
from .core import function, is_a, ndarray, np, type, ufunc, uploaded, wrap

_MISSING = {
    "": "vecdot matvec vecmat spacing isnat block insert unstack geomspace nanquantile "
    "nanpercentile histogram_bin_edges einsum_path polyder polyint polydiv",
    ".linalg": "svdvals multi_dot trace diagonal outer matrix_norm vector_norm vecdot",
    ".fft": "",
    ".lib.stride_tricks": "",
}
_ALLOCATORS = ("zeros", "ones", "empty", "full", "eye", "identity", "tri", "arange")
_ALLOCATORS += ("triu_indices", "tril_indices", "indices", "as_strided")


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    copy = bool(copy) or not is_a(obj, ndarray) or obj.device != cuda.Device()
    result = np.array(uploaded(obj), dtype, copy=copy or None, order=order, ndmin=ndmin)
    return wrap(result, [obj] if is_a(obj, ndarray) else [])


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def ascontiguousarray(a, dtype=None):
    return array(a, dtype, False, "C", ndmin=1)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(order=order) if is_a(a, ndarray) else np.asarray(a, order=order)


def get_array_module(*args):
    return sys.modules[__name__] if ndarray in map(type, args) else numpy


def _module(path):
    parent, _, name = path.rpartition(".")
    if path not in sys.modules:
        sys.modules[path] = types.ModuleType(path)
        setattr(_module(parent), name, sys.modules[path])
    return sys.modules[path]


for _path, _missing in _MISSING.items():
    _host, _own = np.lib.stride_tricks if "lib" in _path else numpy, _module(__name__ + _path)
    for _name, _member in vars(getattr(numpy, _path[1:], _host)).items():
        if _name in _missing.split() or _name in vars(_own):
            continue
        if isinstance(_member, np.ufunc) and _member is not np.matmul:
            setattr(_own, _name, ufunc.of(_member))
        elif isinstance(_member, np.ufunc | type(np.sum)) or _name in _ALLOCATORS:
            setattr(_own, _name, function(_member))
