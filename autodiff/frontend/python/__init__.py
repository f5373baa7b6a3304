"""Python's own numbers: `math`, `cmath`, `float` and `complex` on traced values.

Their results are traced scalars of dtype float64 or complex128.
"""

from . import complex_math, constructors, real_math  # noqa: F401  (they register their functions)
