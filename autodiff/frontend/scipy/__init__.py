"""SciPy's functions on traced arrays. Each part loads once the user has imported that of SciPy."""

import functools
import importlib

from ..standins import when_imported

_PARTS = {
    "scipy.special": ("special",),
    "scipy.linalg": ("linalg", "decompositions", "structured"),
    "scipy.stats": ("stats", "multivariate", "descriptive"),
    "scipy.fft": ("fft",),
    "scipy.signal": ("signal",),
    "scipy.ndimage": ("ndimage", "resampling", "ranks"),
    "scipy.spatial": ("spatial",),
    "scipy.spatial.transform": ("rotations",),
    "scipy.integrate": ("integrate",),
    "scipy.interpolate": ("interpolate", "splines", "fitpack", "scattered"),
    "scipy.optimize": ("optimize",),
    "scipy.sparse": ("sparse",),
}

for _module, _parts in _PARTS.items():
    for _part in _parts:
        when_imported(_module, functools.partial(importlib.import_module, f"{__name__}.{_part}"))
