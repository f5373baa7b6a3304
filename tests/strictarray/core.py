"""The array, its ufuncs and its functions."""

import functools
import sys
import types

import numpy

from . import cuda

# As compiled code does, this package sees NumPy without the stand-ins.
np, type = types.ModuleType("numpy"), type
vars(np).update(vars(numpy))

_NUMBERS = (bool, int, float, complex, np.generic)
_NO_SUCH_KEYWORDS = {"where", "initial", "subok", "device", "stable", "hermitian", "upper", "like"}
_VIEWS = ("reshape", "transpose", "swapaxes", "squeeze", "diagonal", "view")
_WAITING = ("nonzero", "flatnonzero", "argwhere", "unique", "compress", "extract", "bincount")
_WAITING += ("sliding_window_view",)
_ATTRIBUTES = "shape ndim size dtype strides itemsize nbytes T mT real imag"
_METHODS = (
    "all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum dot fill flatten "
    "max mean min nonzero prod ravel repeat round std sum take trace var"
)
_FACTORISATIONS = ("solve", "inv", "cholesky")


def is_a(x, kinds):
    """By the true type, as compiled code tests it. A tracer can answer `isinstance` otherwise."""
    return issubclass(type(x), kinds)


def _root(a):
    return _root(a.base) if is_a(getattr(a, "base", None), np.ndarray) else a


def wrap(result, inputs):
    """NumPy's result on the device, with 0-d arrays for scalars and with CuPy's `base`."""
    if is_a(result, tuple | list):
        return (list if type(result) is list else tuple)(wrap(x, inputs) for x in result)
    if not is_a(result, np.ndarray | np.generic):
        return result
    for x in inputs:
        if result is x.memory:
            return x
        if is_a(result, np.ndarray) and _root(result) is _root(x.memory):
            return ndarray(result, x if x.base is None else x.base)
    return ndarray(np.array(result, copy=None if result.flags.writeable else True))


def uploaded(x):
    """An explicit conversion, which takes host arrays and lists as well."""
    if is_a(x, tuple | list):
        return type(x)(map(uploaded, x))
    return x.memory if is_a(x, ndarray) else x


def _unwrap(x, inputs):
    if is_a(x, tuple | list):
        return type(x)(_unwrap(item, inputs) for item in x)
    if hasattr(x, "__array_ufunc__") and not is_a(x, ndarray | type):
        raise TypeError(f"Unsupported type {type(x)}")
    if is_a(x, ndarray):
        inputs.append(x)
        return x.memory
    return x


def _run(host, args, kwargs):
    inputs, name = [], host.__name__
    args, kwargs = _unwrap(args, inputs), {k: _unwrap(x, inputs) for k, x in kwargs.items()}
    if any(x.device != cuda.Device() for x in inputs) and name not in (*_VIEWS, "copy", "ndim"):
        raise ValueError("The device where the array resides is different from the current device")
    if name in _WAITING:
        cuda.waits.append(name)
    if name == "solve" and args[1].ndim > 1 and args[0].shape[:-2] != args[1].shape[:-2]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    with np.errstate(all="ignore"):
        if name in ("convolve", "correlate"):  # by FFT, in which one NaN spoils every entry
            return wrap(host(*args, **kwargs) + 0 * (args[0].sum() + args[1].sum()), inputs)
        try:
            return wrap(host(*args, **kwargs), inputs)
        except np.linalg.LinAlgError:
            if name not in _FACTORISATIONS:
                raise
            return wrap(host(np.eye(args[0].shape[-1]) + 0 * args[0], *args[1:]) * np.nan, [])


def function(host):
    """Like CuPy's functions, it consults no `__array_function__`."""

    def call(*args, **kwargs):
        for keyword in kwargs.keys() & _NO_SUCH_KEYWORDS:
            raise TypeError(f"{host.__name__}() got an unexpected keyword argument '{keyword}'")
        if host.__name__ == "take":
            args = (args[0], wrap(np.asarray(uploaded(args[1])), []), *args[2:])
        return _run(host, args, kwargs)

    call.__name__ = host.__name__
    return call if is_a(host, np.ufunc) else functools.wraps(host)(call)


class ufunc:
    def __init__(self, host):
        self.host, self.nin, self.name = host, host.nin, f"cupy_{host.__name__}"

    @classmethod
    @functools.cache
    def of(cls, host):
        return cls(host)

    def __call__(self, *args, **kwargs):
        for x in args:
            if hasattr(x, "__cupy_override_elementwise_kernel__"):
                return x.__cupy_override_elementwise_kernel__(self, *args, **kwargs)
        for x in args:
            if not is_a(x, (ndarray, *_NUMBERS)):
                raise TypeError(f"Unsupported type {type(x)}")
        return function(self.host)(*args, **kwargs)

    def at(self, a, indices, b=None):
        names = {"add": "add", "subtract": "sub", "maximum": "max", "minimum": "min"}
        a._scatter_op(indices, b, names[self.host.__name__])

    def accumulate(self, array, axis=0):
        if self.host not in (np.add, np.multiply):
            raise NotImplementedError(f"`{self.name}.accumulate` is not supported yet")
        return function(self.host.accumulate)(array, axis)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        names = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
        return getattr(array, names[self.host.__name__])(axis, keepdims=keepdims)


class Flags:
    def __init__(self, x):
        self.c_contiguous = x.memory.flags.c_contiguous
        self.f_contiguous = x.memory.flags.f_contiguous
        self.owndata = x.base is None
        self.fnc = self.f_contiguous and not self.c_contiguous
        self.forc = self.f_contiguous or self.c_contiguous

    def __getitem__(self, name):
        return {key.upper(): value for key, value in vars(self).items()}[name]


def _host_key(key, shape):
    """Indices may come from the host. Those that are arrays wrap around."""
    key = [uploaded(entry) for entry in (key if is_a(key, tuple) else (key,))]
    key = [np.asarray(entry) if is_a(entry, list | tuple) else entry for entry in key]
    is_mask = lambda entry: is_a(entry, np.ndarray) and entry.dtype == bool
    spans = [e.ndim if is_mask(e) else int(e is not None and e is not ...) for e in key]
    axis = 0
    for i, entry in enumerate(key):
        if is_mask(entry):
            cuda.waits.append("a boolean index")
        elif is_a(entry, np.ndarray) and entry.size and axis < len(shape) and shape[axis]:
            key[i] = np.asarray(entry % shape[axis])
        axis += len(shape) - sum(spans) if entry is ... else spans[i]
    return (*key, ...) if all(entry is not ... for entry in key) else tuple(key)


class ndarray:
    __array_priority__ = 100
    __cuda_array_interface__ = None
    __hash__ = None

    def __init__(self, memory, base=None):
        self.memory, self.base = memory, base
        self.device = cuda.Device() if base is None else base.device

    flags = property(Flags)
    data = property(lambda self: types.SimpleNamespace(ptr=self.memory.ctypes.data))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self, stream=None, order="C"):
        cuda.waits.append("a copy to the host")
        return self.memory.copy(order)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        return wrap(self.memory[_host_key(key, self.shape)], [self])

    def __setitem__(self, key, value):
        key, value = _host_key(key, self.shape), _run(np.asarray, (value,), {}).memory
        places = np.arange(self.size).reshape(self.shape)[key]
        if len(np.unique(places)) == places.size:
            self.memory[key] = value
        else:  # which of repeated writes stays is undefined, so keep the one that NumPy does not
            self.memory.flat[places.ravel()[::-1]] = np.broadcast_to(value, places.shape).ravel()[
                ::-1
            ]

    def _scatter_op(self, key, value, op):
        if self.dtype.kind in "bc":
            raise TypeError(f"scatter_{op} does not support {self.dtype}")
        host = {"add": np.add, "sub": np.subtract, "max": np.maximum, "min": np.minimum}[op]
        host.at(self.memory, _host_key(key, self.shape), _unwrap(value, []))

    def __array_ufunc__(self, host, method, *inputs, out=(), **kwargs):
        if not all(is_a(x, (ndarray, np.ndarray, *_NUMBERS)) for x in (*inputs, *out)):
            return NotImplemented
        own = getattr(sys.modules[__package__], host.__name__, None)
        if own is None and hasattr(np, host.__name__):
            return NotImplemented
        if host.__name__.startswith(("less", "greater", "equal", "not_equal")):
            # NumPy's scalars arrive here as 0-d arrays, which CuPy turns back.
            inputs = [x[()] if is_a(x, np.ndarray) and not x.ndim else x for x in inputs]
        own = own or ufunc.of(host)  # one of SciPy's
        return getattr(own, method)(*inputs, *out, **kwargs)

    def __array_function__(self, host, kinds, args, kwargs):
        module = sys.modules.get(host.__module__.replace("numpy", __package__))
        own = vars(module).get(host.__name__) if module else None
        if own is None or not all(issubclass(t, ndarray | np.ndarray) for t in kinds):
            return NotImplemented
        return own(*args, **kwargs)


def _binary(host, reflected=False):
    return lambda self, other: host(other, self) if reflected else host(self, other)


def _attribute(name):
    return property(lambda self: wrap(getattr(self.memory, name), [self]))


def _conversion(convert):
    return lambda self, *args: convert(self.get()[()], *args)


ndarray.__module__ = __package__
for _name in _ATTRIBUTES.split():
    setattr(ndarray, _name, _attribute(_name))
for _name in (*_VIEWS, *_METHODS.split()):
    setattr(ndarray, _name, function(getattr(np.ndarray, _name)))
for _name, _host in {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}.items():
    setattr(ndarray, f"__{_name}__", _binary(_host))
    setattr(ndarray, f"__r{_name}__", _binary(_host, reflected=True))
    setattr(ndarray, f"__i{_name}__", lambda a, b, host=_host: ufunc.of(host)(a, b, a))
for _name, _host in {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}.items():
    setattr(ndarray, f"__{_name}__", _binary(_host))
for _name, _host in {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.abs,
    "invert": np.invert,
}.items():
    setattr(ndarray, f"__{_name}__", lambda self, host=_host: host(self))
for _convert in (bool, int, float, complex, repr, format):
    setattr(ndarray, f"__{_convert.__name__}__", _conversion(_convert))
