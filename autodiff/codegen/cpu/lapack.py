"""Kernels that call the LAPACK inside NumPy, for each matrix of a stack."""

import ctypes

import numpy as np
from numpy.linalg import _umath_linalg

from ..values import LapackCall, Pointer
from . import arguments
from .ir import Function

_LIBRARY = ctypes.CDLL(_umath_linalg.__file__)
_NAME = "scipy_{}_64_"  # as in NumPy's wheels. With other builds, numpy.linalg is called.
AVAILABLE = hasattr(_LIBRARY, _NAME.format("dgetrf"))


def work(routine: LapackCall) -> int:
    sides = [x for x in routine.arguments if type(x) is int][:2]
    return routine.matrices * max(sides) ** 3 // 8


def source(routine: LapackCall) -> str:
    """Fortran takes everything by address, and then the length of each string."""
    code, fixed = Function(), {}
    for i, x in enumerate(routine.arguments):
        if isinstance(x, Pointer):
            fixed[i] = code.advance(arguments.operand(code, x.operand), routine.dtype, x.offset)
        else:
            number = np.asarray(x[0] if isinstance(x, bytes) else x)
            fixed[i] = code.room(16)
            code.store(fixed[i], code.constant(0, np.dtype(np.int64), 2))  # an imaginary part
            code.store(fixed[i], code.constant(number, number.dtype, 1))
    name = _NAME.format(("z" if routine.dtype.kind == "c" else "d") + routine.name)
    address = ctypes.cast(getattr(_LIBRARY, name), ctypes.c_void_p).value
    with code.loop(0, routine.matrices) as matrix:
        args = [
            f"ptr {code.advance(fixed[i], routine.dtype, matrix, getattr(x, 'step', 0))}"
            for i, x in enumerate(routine.arguments)
        ]
        args += ["i64 1" for x in routine.arguments if isinstance(x, bytes)]
        code.lines.append(f"call void inttoptr (i64 {address} to ptr)({', '.join(args)})")
    return code.module(arguments.PARAMETERS)
