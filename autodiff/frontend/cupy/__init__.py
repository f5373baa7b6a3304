"""CuPy's spellings on traced arrays. Each is traced as the NumPy function of the same name is."""

from . import hooks, spellings  # noqa: F401  (gives tracers the members that CuPy calls)

spellings.serve("cupy")
spellings.serve_scipy("cupyx.scipy")
