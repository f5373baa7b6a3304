"""NumPy's functions, operators and methods on traced arrays, in terms of the ops."""

import importlib
import pkgutil

# Importing a module registers its functions. Subpackages are imported by what needs them.
for _module in pkgutil.iter_modules(__path__):
    if not _module.ispkg:
        importlib.import_module(f"{__name__}.{_module.name}")
