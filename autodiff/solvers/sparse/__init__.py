"""Linear solvers and eigenvalues of sparse matrices and operators."""

import functools
import importlib

from ...frontend.standins import when_imported

for _part in ("direct", "krylov", "eigen", "functions"):
    when_imported(
        "scipy.sparse.linalg", functools.partial(importlib.import_module, f"{__name__}.{_part}")
    )
