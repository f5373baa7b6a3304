"""Standing in for functions that have no dispatch hook, such as `np.zeros` and most of SciPy.

While a trace records, looking up such a function gives the recording thread a `StandIn`. Module
attributes are served by properties, names imported into other modules are rebound, and both are
undone when the last trace closes.
"""

import functools
from importlib import import_module

from ...core.labelled import LOADERS
from . import array_api, assertions, classes, compiled, constructors, dispatching, type_tests  # noqa: F401
from .standin import original
from .switch import standing_in
from .table import intercept, when_imported
from .variables import confine, stand_in_for

__all__ = ["confine", "intercept", "original", "stand_in_for", "standing_in", "when_imported"]

_LABELLED = {
    "pandas": [
        *(("pandas", name) for name in ("Series", "DataFrame")),
        *(("autodiff", name) for name in ("TracedSeries", "TracedFrame")),
    ],
    "xarray": [("xarray", name) for name in ("DataArray", "Dataset", "Variable")],
}

for _library in ("scipy", "cupy", "pandas", "xarray"):
    _load = functools.partial(import_module, f"autodiff.frontend.{_library}")
    when_imported(_library, _load)
    LOADERS.update(dict.fromkeys(_LABELLED.get(_library, ()), _load))
