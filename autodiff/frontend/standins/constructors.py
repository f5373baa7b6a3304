"""NumPy's functions that make and convert arrays."""

from collections.abc import Callable
from typing import Any

from ..operands import recordable_if_new
from .table import intercept

Function = Callable[..., Any]

for _name in ("zeros", "ones", "empty", "eye", "identity"):
    intercept("numpy", _name, recordable_if_new, constructor=True)
