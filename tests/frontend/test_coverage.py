"""Every name of NumPy's is differentiable, constant or refused, and the manual says which."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import autodiff as ad
from autodiff.frontend.dispatch import functions
from autodiff.frontend.numpy import methods

support = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_support.py"))
# Variadic parameters, and keywords that some versions of NumPy have only in passing.
LEFT_OUT = {"kwargs", "operands", "interpolation", "newshape", "bias", "ddof", "device", "style"}


def test_every_name_is_classified():
    sections = support["numpy_sections"]()
    assert len(sections["numpy"]) > 300
    unclassified = [
        f"{title}.{name}"
        for title, section in sections.items()
        for name, kind in section.items()
        if kind == support["UNCLASSIFIED"]
    ]
    assert unclassified == []


def test_composites_take_numpys_arguments_in_numpys_order():
    mismatches = []
    for function, composite in functions.COMPOSITES.items():
        if isinstance(function, np.ufunc) or composite.takes_any_keyword:
            continue
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:  # older versions do not describe their C functions
            continue
        named = [
            p for p in parameters if p.kind is not p.POSITIONAL_ONLY and p.name not in LEFT_OUT
        ]
        for p in named:
            place = list(parameters).index(p)
            ours = composite.parameters
            if p.name not in (ours if p.kind is p.KEYWORD_ONLY else ours[place : place + 1]):
                mismatches.append(f"{functions.name_of(function)}: {p.name}")
    assert mismatches == []


def test_the_support_page_is_current():
    page = support["PAGE"].read_text("utf-8").partition(support["MARKER"])[2]
    if support["versions"]() in page:
        assert page == support["tables"](), "run python -m docs.generate_support"
    listed = {
        (title, name): kind
        for title, rows in re.findall(r"### (\S+)\n\n(.*?)(?=\n\n|\Z)", page, re.DOTALL)
        for kind, names in re.findall(r"\| ([^|]+) \| (`.*) \|", rows)
        for name in re.findall(r"`(.*?)`", names)
    }
    actual = {
        (title, name): kind
        for title, section in support["sections"]().items()
        for name, kind in section.items()
    }
    shared = listed.keys() & actual.keys()  # other versions of NumPy and SciPy have other names
    assert len(shared) > 0.95 * len(actual)
    assert {key: listed[key] for key in shared} == {key: actual[key] for key in shared}


@pytest.mark.parametrize("function", functions.REFUSED, ids=functions.name_of)
def test_a_refused_function_gives_its_reason(function):
    with pytest.raises(ad.AutodiffError, match=functions.REFUSED[function]):
        ad.grad(lambda x: functions.call(function, (x,), {}))(np.ones(2))


@pytest.mark.parametrize("name", methods.REFUSED)
def test_a_refused_member_gives_its_reason(name):
    with pytest.raises(ad.AutodiffError, match=methods.REFUSED[name]):
        ad.grad(lambda x: getattr(x, name))(np.ones(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.add(x, x, signature="dd->d"),
        lambda x: np.clip(x, 0, 1, where=x > 0),
        lambda x: np.subtract.reduce(x, initial=0, where=x > 0),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, writeable=True),
        lambda x: x.resize(3),
        lambda x: x.view(np.int64),
    ],
)
def test_what_is_not_supported_is_refused_at_the_users_line(call):
    with pytest.raises(ad.AutodiffError, match="test_coverage.py"):
        ad.grad(lambda x: np.sum(call(x)))(np.ones(2))
