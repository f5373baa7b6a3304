"""The built-in ops and their mathematics, in plain NumPy, one file per family."""

import importlib
import pkgutil

from .op import OPS, Op

__all__ = ["OPS", "Op"]

# Importing a family defines its ops. Subpackages need optional libraries and load on demand.
for _family in pkgutil.iter_modules(__path__):
    if not _family.ispkg:
        importlib.import_module(f"{__name__}.{_family.name}")
