"""The libraries whose code is not read, and what is known of their functions."""

import enum
import pickle
import sys
import sysconfig
import warnings
from typing import Any

import numpy as np


class Verdict(enum.Enum):
    PURE = enum.auto()
    TESTS_TYPES = enum.auto()  # may tell a traced value from a plain one
    REFLECTS = enum.auto()  # reads attributes that the code does not spell out
    CATCHES = enum.auto()  # may hide an error that only a traced value raises
    WATCHED = enum.auto()  # pure unless it draws or logs, which a watched run shows
    IMPURE = enum.auto()


def _all(verdict: Verdict, prefix: str, names: str) -> dict[str, Verdict]:
    return {prefix + name: verdict for name in names.split()}


# By dotted prefix, without private parts: the longest that matches decides.
_VERDICTS = {
    **_all(Verdict.PURE, "", "autodiff gradients optree numpy cupy cupyx.scipy builtins"),
    **_all(Verdict.PURE, "", "abc bisect cmath collections contextlib enum fractions functools"),
    **_all(Verdict.PURE, "", "future heapq itertools math numbers operator re statistics string"),
    **_all(Verdict.PURE, "", "textwrap types typing typing_extensions warnings.catch_warnings"),
    "autodiff.distributed.worker": Verdict.PURE,
    **_all(Verdict.PURE, "scipy.", "constants fft fftpack integrate interpolate linalg ndimage"),
    **_all(Verdict.PURE, "scipy.", "signal spatial.distance special"),
    **_all(Verdict.WATCHED, "", "scipy pandas warnings.simplefilter warnings.filterwarnings"),
    **_all(Verdict.WATCHED, "numpy.random.", "default_rng Generator RandomState SeedSequence"),
    **_all(Verdict.WATCHED, "numpy.random.", "MT19937 PCG64 PCG64DXSM Philox SFC64"),
    **_all(Verdict.WATCHED, "", "numpy.matlib scipy.integrate.qmc_quad scipy.linalg.interpolative"),
    **_all(Verdict.TESTS_TYPES, "", "builtins.isinstance builtins.type numpy.isscalar"),
    **_all(Verdict.REFLECTS, "builtins.", "getattr hasattr setattr delattr vars dir"),
    **_all(Verdict.REFLECTS, "", "copy dataclasses operator.attrgetter operator.methodcaller"),
    **_all(Verdict.IMPURE, "builtins.", "print input open breakpoint help exit quit id hash"),
    **_all(Verdict.IMPURE, "builtins.", "exec eval compile globals __import__"),
    **_all(Verdict.IMPURE, "contextlib.", "chdir redirect_stdout redirect_stderr"),
    **_all(Verdict.IMPURE, "numpy.", "load loadtxt genfromtxt fromfile fromregex memmap info"),
    **_all(Verdict.IMPURE, "numpy.", "save savez savez_compressed savetxt show_config"),
    **_all(Verdict.IMPURE, "numpy.", "seterrcall geterr geterrcall setbufsize"),
    **_all(Verdict.IMPURE, "numpy.", "set_printoptions get_printoptions show_runtime"),
    **_all(Verdict.IMPURE, "numpy.", "shares_memory may_share_memory random ctypeslib f2py"),
    **_all(Verdict.IMPURE, "numpy.lib.", "format npyio"),
    **_all(Verdict.IMPURE, "cupy.", "random cuda load save savez savez_compressed savetxt"),
    **_all(Verdict.IMPURE, "cupy.", "fromfile loadtxt genfromtxt RawKernel RawModule"),
    **_all(Verdict.IMPURE, "scipy.", "io datasets sparse.save_npz sparse.load_npz"),
    **_all(Verdict.IMPURE, "pandas.", "io plotting Timestamp to_datetime set_option eval"),
    **_all(Verdict.IMPURE, "autodiff.", "debugging distributed bridges"),
    **_all(Verdict.IMPURE, "", "matplotlib tqdm torch jax tensorflow"),
    **_all(Verdict.IMPURE, "", "statistics.NormalDist numpy.datetime64"),
    **_all(Verdict.IMPURE, "cupyx.scipy.sparse.", "rand random"),
}

# Methods and attributes of otherwise harmless objects that lead outside.
IMPURE_ATTRIBUTES = {
    *("tofile", "ctypes", "to_csv", "to_pickle", "to_parquet", "to_excel", "to_json", "to_sql"),
    *("__globals__", "__closure__", "__subclasses__", "__builtins__", "__array_interface__"),
    *("f_back", "f_globals", "tb_frame", "gi_frame"),
}
REFLECTING_ATTRIBUTES = {"__dict__", "__getattribute__", "__setattr__"}

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")


def verdict_on(module: str, name: str = "") -> Verdict | None:
    """None for a module that is not listed."""
    top, *inner = module.split(".")
    parts = [top.strip("_"), *(part for part in inner if not part.startswith("_")), name]
    if parts[:2] == ["numpy", "random"]:
        parts = [*parts[:2], name]
    while parts:
        if (verdict := _VERDICTS.get(".".join(parts))) is not None:
            return verdict
        parts.pop()
    return None


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD) and "-packages" not in filename


def is_read(module_name: str) -> bool:
    """Whether this module's code is judged by reading it."""
    module = sys.modules.get(module_name)
    filename = getattr(module, "__file__", None)
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return filename is not None and not is_standard(filename)  # a user's file of that name
    return verdict_on(module_name) is None


def is_singleton(x: Any) -> bool:
    """Whether a library made `x` for everyone, as it did `np.r_` and `scipy.stats.norm`."""
    module = sys.modules.get(type(x).__module__)
    return module is not None and any(value is x for value in list(vars(module).values()))


class Ambient:
    """What `WATCHED` functions could change without being handed it."""

    def __init__(self) -> None:
        self._drawn, self._filters = _global_generator(), list(warnings.filters)
        self._modules = len(sys.modules)

    def has_changed(self) -> bool:
        has_imported = len(sys.modules) != self._modules  # which may add filters
        has_filtered = self._filters != warnings.filters and not has_imported
        return has_filtered or self._drawn != _global_generator()


def _global_generator() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))
