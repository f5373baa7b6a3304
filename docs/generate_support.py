"""Writes the tables of docs/support.md from the engine's own tables."""

import importlib.util
import pkgutil
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import scipy

import autodiff as ad
from autodiff.core.tracer import Tracer
from autodiff.frontend.dispatch import functions, ufuncs
from autodiff.frontend.numpy import methods
from autodiff.frontend.scipy import _PARTS
from autodiff.frontend.standins import table
from autodiff.solvers.refusals import _ITERATES, _REFUSED, _STEPS
from gradients.op import UFUNC_OPS

PAGE = Path(__file__).with_name("support.md")
MARKER = "<!-- The rest is written by: python -m docs.generate_support -->\n"
NUMPY_MODULES = (
    *("numpy", "numpy.linalg", "numpy.fft", "numpy.emath", "numpy.lib.stride_tricks"),
    "numpy.polynomial.polynomial",
)
PRIVATE_STEPS = (
    "_nd_image",
    "_cy",
    "_xp",
    "_np",
    "_helpers",
    "numpy.linalg",
)  # modules that users never call
BY_THEIR_STEPS = {
    "scipy.interpolate": "RBFInterpolator",
    "scipy.ndimage": "affine_transform map_coordinates rotate shift spline_filter zoom",
    "scipy.spatial.transform": "RigidTransform Rotation Slerp",
}
GUARDED = [("integrate", "ode.integrate", _STEPS, ""), ("odr", "ODR.run", _ITERATES, "")]
REMOVED = ("itemset", "newbyteorder", "ptp", "tostring")  # older versions still list them
DIFFERENTIABLE, CONSTANT, UNCLASSIFIED = "differentiable", "constant", "unclassified"

Section = dict[str, str]  # each name's class


def class_of(function: Any) -> str:
    if function in UFUNC_OPS and function is not np.sign:  # a complex sign has a composite
        return CONSTANT if UFUNC_OPS[function].kind == "constant" else DIFFERENTIABLE
    if function in functions.COMPOSITES:
        return DIFFERENTIABLE if functions.COMPOSITES[function].differentiable else CONSTANT
    if function in functions.REFUSED:
        return f"refused: {functions.REFUSED[function]}"
    return CONSTANT if function in functions.CONSTANT else UNCLASSIFIED


def dispatching(module: ModuleType) -> Section:
    return {
        name: class_of(value)
        for name, value in vars(module).items()
        if isinstance(value, np.ufunc | type(np.sum)) and not name.startswith("_")
    }


def class_of_member(name: str) -> str:
    if name not in dir(Tracer):
        return UNCLASSIFIED
    if name in methods.REFUSED:
        return f"refused: {methods.REFUSED[name]}"
    if name in methods.SAME_AS_FUNCTION:
        return class_of(getattr(np, name))
    return CONSTANT if name in methods.DESCRIPTIVE else DIFFERENTIABLE


def numpy_sections() -> dict[str, Section]:
    modules = {name: pkgutil.resolve_name(name) for name in NUMPY_MODULES}
    table.run_due_callbacks()
    sections = {name: dispatching(module) for name, module in modules.items()}
    members = [name for name in dir(np.zeros(1)) if name[0] != "_" and name not in REMOVED]
    sections["numpy.ndarray"] = {name: class_of_member(name) for name in members}
    sections["numpy.ufunc"] = {
        name: DIFFERENTIABLE if name in ufuncs.METHODS else UNCLASSIFIED
        for name, member in vars(np.ufunc).items()
        if callable(member) and name[0] != "_" and name != "resolve_dtypes"
    }
    return sections


def scipy_sections() -> dict[str, Section]:
    """Only what has a rule or a composite. Much else of SciPy is traced as it is written."""
    refusing = [f"scipy.{module}" for module, *_ in _REFUSED]
    for name in (*_PARTS, *refusing, "scipy.fftpack", "scipy.sparse.linalg"):
        if importlib.util.find_spec(name):  # SciPy is removing some
            importlib.import_module(name)
    table.run_due_callbacks()
    sections: dict[str, Section] = defaultdict(dict)
    special = dispatching(scipy.special)
    sections["scipy.special"] = {name: c for name, c in special.items() if c != UNCLASSIFIED}
    for module, served in table.MODULES.items():
        for name, member in vars(served.serving).items():
            if module.startswith("scipy") and isinstance(member, property) and name[0] != "_":
                if module.endswith(PRIVATE_STEPS):
                    continue
                kind = class_of(vars(served.module)[name])
                sections[_public(module)][name] = DIFFERENTIABLE if kind == UNCLASSIFIED else kind
    for member in table.MEMBERS:
        owner = member.owner if isinstance(member.owner, type) else type(member.owner)
        if owner.__module__.startswith("scipy") and owner.__name__[0] != "_":
            if owner.__name__ == "IndexMixin":  # a private base of the sparse classes
                continue
            name = owner.__name__.removesuffix("_gen")
            name = name if member.name[0] == "_" else f"{name}.{member.name}"
            sections[_public(owner.__module__)][name] = DIFFERENTIABLE
    for module, names in BY_THEIR_STEPS.items():
        sections[module] |= dict.fromkeys(names.split(), DIFFERENTIABLE)
    for module, names, reason, _ in [*_REFUSED, *GUARDED]:
        for name in names.replace(".__init__", "").split():
            if name in sections.get(f"scipy.{module}", ()):
                sections[f"scipy.{module}"][name] = f"refused: {reason}"
    return dict(sorted(sections.items()))


def _public(module: str) -> str:
    return module.partition("._")[0]


def sections() -> dict[str, Section]:
    nn = {"autodiff.nn": dict.fromkeys(ad.nn.__all__, DIFFERENTIABLE)}
    return numpy_sections() | scipy_sections() | nn


def versions() -> str:
    numpy_version, scipy_version = (m.__version__.rsplit(".", 1)[0] for m in (np, scipy))
    return f"The tables are for NumPy {numpy_version} and SciPy {scipy_version}."


def tables() -> str:
    lines = ["", "## Names", "", versions()]
    for title, section in sections().items():
        lines += ["", f"### {title}", "", "| Class | Names |", "|---|---|"]
        for kind in sorted(set(section.values()), key=lambda kind: (kind != DIFFERENTIABLE, kind)):
            names = sorted(name for name in section if section[name] == kind)
            lines.append(f"| {kind} | {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    prose = PAGE.read_text("utf-8").partition(MARKER)[0]
    PAGE.write_text(prose + MARKER + tables(), "utf-8")
