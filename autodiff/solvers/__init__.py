"""SciPy's solvers, whose results get their derivatives from the problem's equations."""

import functools
import importlib

from ..frontend.standins import when_imported
from . import refusals, sparse  # noqa: F401

_PARTS = {
    "scipy.optimize": ("roots", "minima"),
    "scipy.integrate": ("integrals", "ode.ivp"),
}

for _module, _parts in _PARTS.items():
    for _part in _parts:
        when_imported(_module, functools.partial(importlib.import_module, f"{__name__}.{_part}"))
