"""Kernels that call the LAPACK inside NumPy, for each matrix of a stack."""

import ctypes

import numpy as np
from numpy.linalg import _umath_linalg

from ..values import Pointer, Routine
from . import arguments
from .ir import Function

_LIBRARY = ctypes.CDLL(_umath_linalg.__file__)
_NAME = "scipy_d{}_64_"  # as in NumPy's wheels. With other builds, numpy.linalg is called.
AVAILABLE = hasattr(_LIBRARY, _NAME.format("getrf"))
_DOUBLE = np.dtype(np.float64)


def work(routine: Routine) -> int:
    return routine.matrices * max(x for x in routine.arguments if type(x) is int) ** 3 // 8


def source(routine: Routine) -> str:
    """Fortran takes everything by address, and then the length of each string."""
    code, fixed = Function(), {}
    for i, x in enumerate(routine.arguments):
        if isinstance(x, Pointer):
            fixed[i] = code.advance(arguments.operand(code, x.operand), _DOUBLE, x.offset)
        else:
            number = np.asarray(x[0] if isinstance(x, bytes) else x)
            fixed[i] = code.assign("alloca i64")
            code.store(fixed[i], code.constant(number, number.dtype, 1))
    address = ctypes.cast(getattr(_LIBRARY, _NAME.format(routine.name)), ctypes.c_void_p).value
    with code.loop(0, routine.matrices) as matrix:
        args = [
            f"ptr {code.advance(fixed[i], _DOUBLE, matrix, getattr(x, 'step', 0))}"
            for i, x in enumerate(routine.arguments)
        ]
        args += ["i64 1" for x in routine.arguments if isinstance(x, bytes)]
        code.lines.append(f"call void inttoptr (i64 {address} to ptr)({', '.join(args)})")
    return code.module(arguments.PARAMETERS)
