"""Imports point one way, down the layers."""

import ast
import collections
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [  # lowest first; whatever else is in `autodiff` lies above them all
    "gradients",
    "autodiff.cpython",
    "autodiff.graph",
    "autodiff.codegen",
    "autodiff.core",
    "autodiff.storage",
    "autodiff.frontend",
    "autodiff.transforms",
    "autodiff.compiler",
    "autodiff.solvers",
    "autodiff",
]


def height(module):
    """The number of the module's layer, or -1 for another project's module."""
    return next((i for i, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}.")), -1)


def imports(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ["gradients", "autodiff"])
def test_no_module_imports_from_a_higher_layer(package):
    paths = sorted((ROOT / package).rglob("*.py"))
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]
    upward = [
        f"{module} imports {name}"
        for module, path in zip(modules, paths)
        for name in imports(path)
        if height(name) > height(module)
    ]
    assert paths and upward == []


def test_only_one_folder_knows_the_interpreter():
    internals = re.compile(r"\b(import dis|opname|getrefcount|settrace|f_trace|__basicsize__)\b")
    paths = (path for path in (ROOT / "autodiff").rglob("*.py") if path.parent.name != "cpython")
    assert [path.name for path in paths if internals.search(path.read_text("utf-8"))] == []


def test_no_two_classes_share_a_name():
    paths = (
        path for package in ("gradients", "autodiff") for path in (ROOT / package).rglob("*.py")
    )
    trees = (ast.parse(path.read_text("utf-8")) for path in paths if path.parent.name != "cuda")
    classes = (x for tree in trees for x in tree.body if isinstance(x, ast.ClassDef))
    counts = collections.Counter(x.name.lstrip("_") for x in classes)  # back ends share theirs
    assert [name for name, count in counts.items() if count > 1] == []
