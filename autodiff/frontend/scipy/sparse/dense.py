"""The `np.matrix` that a sparse `_matrix` gives for `todense()` and for sums along an axis."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import scipy.sparse

from gradients.arrays import Array, Spec

from ....core.errors import NoGradientError
from ....core.labelled import LOADERS
from ....core.trace import opaque
from ....core.tracer import Tracer, is_live
from ...dispatch.operands import exposed
from .entries import Sparse

_METHODS = (
    "all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal dot "
    "flatten max mean min prod ravel repeat reshape round squeeze std sum swapaxes take trace "
    "transpose var __getitem__ __neg__ __pos__ __abs__ __lt__ __le__ __gt__ __ge__ __eq__ __ne__"
)
_OPERATORS = ("add", "sub", "truediv", "floordiv", "mod", "matmul")


class _Layer(Tracer):
    """Without a dtype, so that `np.asarray` and the like look beneath it and find the array."""

    __slots__ = ()
    dtype: Any = property()


class Matrix(Tracer):
    """A traced array of two dimensions that follows the rules of `np.matrix`."""

    __slots__ = ()
    __hash__: Any = None

    def __init__(self, array: Array) -> None:
        super().__init__(None, _Layer(None, array))

    A = property(lambda self: self.held.held)
    A1 = property(lambda self: self.A.ravel())
    T = property(lambda self: Matrix(self.A.T))
    H = property(lambda self: Matrix(self.A.conj().T))
    I = property(lambda self: Matrix(np.linalg.inv(self.A)))  # noqa: E741
    real = property(lambda self: Matrix(self.A.real))
    imag = property(lambda self: Matrix(self.A.imag))
    dtype: Any = property(lambda self: self.A.dtype)

    def __mul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmul__(self, other: Any) -> Any:
        return _product(other, self)

    def __pow__(self, power: int) -> "Matrix":
        return Matrix(np.linalg.matrix_power(self.A, power))

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self.A[key]
        fits = isinstance(value, Matrix) and value.size == part.size
        self.A[key] = value.A.reshape(part.shape) if fits else as_array(value)

    def __iter__(self) -> Any:
        return (self[i] for i in range(self.shape[0]))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        is_after_array = type(inputs[0]) is np.ndarray and inputs[0].ndim > 0
        if ufunc is np.multiply and method == "__call__" and is_after_array:
            raise NoGradientError(
                "A plain array multiplies a traced np.matrix, for which * and np.multiply differ.",
                "write a @ m for the matrix product, and a * np.asarray(m) entry by entry.",
            )
        return _as_numpy_would(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _as_numpy_would(function, *args, **kwargs)


class _MatrixFrontEnd:
    """Hands a matrix its operators, also beside a float that `jit` follows."""

    tracers_in = staticmethod(lambda x: [x.A])
    unlabelled = staticmethod(lambda x: x.A)
    split = staticmethod(lambda x: ([x.A], Spec(x.shape, x.dtype)))
    joined = staticmethod(lambda template, arrays: as_matrix(arrays[0]))
    have_same_labels = staticmethod(lambda a, b: True)

    def call_operator(self, function: Callable[..., Any], *operands: Any) -> Any:
        is_product = function is operator.mul
        return _product(*operands) if is_product else _as_numpy_would(function, *operands)

    def call_ufunc(self, ufunc: Any, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
        return _as_numpy_would(getattr(ufunc, method), *inputs, **kwargs)

    def call_function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return _as_numpy_would(function, *args, **kwargs)


LOADERS["autodiff", Matrix.__name__] = _MatrixFrontEnd


def _product(a: Any, b: Any) -> Any:
    if scipy.sparse.issparse(a) or scipy.sparse.issparse(b):
        return NotImplemented
    a, b = as_array(a), as_array(b)
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return Matrix(a * b)
    return Matrix(np.atleast_2d(a) @ np.atleast_2d(b))


def is_matrix(x: Any) -> bool:
    return type(x) is Matrix or type(x) is np.matrix


def as_array(x: Any) -> Any:
    return x.A if is_matrix(x) else x


def as_matrix(x: Array) -> Any:
    x = x if x.ndim == 2 else x.reshape(1, x.size)
    return Matrix(x) if is_live(x) else exposed(x).view(np.matrix)


def contained(x: Array, like: Sparse) -> Any:
    """`x` as the dense class that goes with this sparse one."""
    return x if isinstance(like, scipy.sparse.sparray) else as_matrix(x)


def _shadow(x: Any) -> Any:
    """Plain numbers that will do for finding the shape and the class of a result."""
    if not isinstance(x, Tracer):
        return x
    if x.dtype.kind not in "fc":
        numbers = exposed(as_array(x))
    else:
        numbers = np.ones(x.shape, x.dtype) + (np.eye(x.shape[0], x.shape[1]) if x.ndim == 2 else 0)
    return numbers.view(np.matrix) if type(x) is Matrix else numbers


def _as_numpy_would(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function` of the arrays, in the shapes and classes that it gives for matrices."""
    if any(map(scipy.sparse.issparse, args)):
        return NotImplemented
    shadow_args, shadow_kwargs = optree.tree_map(_shadow, (args, kwargs))
    with opaque(), np.errstate(all="ignore"):
        like = function(*shadow_args, **shadow_kwargs)
    args, kwargs = optree.tree_map(as_array, (args, kwargs))
    fit = lambda x, y: as_matrix(y.reshape(x.shape)) if type(x) is np.matrix else y
    return optree.tree_map(fit, like, function(*args, **kwargs))


def _call(name: str, x: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(x, name)(*args, **kwargs)


def _method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: _as_numpy_would(function, other, self)
    return lambda self, *args, **kwargs: _as_numpy_would(function, self, *args, **kwargs)


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Matrix, other: Any) -> Matrix:
        self.A[...] = as_array(function(self, other))
        return self

    return method


for _name in _METHODS.split():
    setattr(Matrix, _name, _method(functools.partial(_call, _name)))
for _name in _OPERATORS:
    setattr(Matrix, f"__{_name}__", _method(getattr(operator, _name)))
    setattr(Matrix, f"__r{_name}__", _method(getattr(operator, _name), reflected=True))
for _name in (*_OPERATORS, "mul", "pow"):
    setattr(Matrix, f"__i{_name}__", _in_place(getattr(operator, _name)))
