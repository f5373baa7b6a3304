"""NumPy's functions and ndarray's methods, written as composites of the ops."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):  # importing one registers its functions
    importlib.import_module(f"{__name__}.{_module.name}")
