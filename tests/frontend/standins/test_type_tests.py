"""Code that branches on a value's type takes the branch that it takes without a trace."""

import functools
import numbers
import typing
from collections import abc

import numpy as np
import pytest

import autodiff as ad

X = np.array([1.0, 2.0])
ABSTRACT = (abc.Iterable, abc.Sized, abc.Collection, abc.Hashable, abc.Sequence, numbers.Real)


@functools.singledispatch
def dispatched(x):
    return "other"


dispatched.register(np.ndarray, lambda x: "array")
dispatched.register(float, lambda x: "float")


def matched(x):
    match x:
        case np.ndarray():
            return "array"
        case float():
            return "float"


@pytest.mark.parametrize(
    "test",
    [
        lambda x: [isinstance(x, cls) for cls in ABSTRACT],
        lambda x: [isinstance(x, typing.Iterable), isinstance(x, typing.Hashable)],
        lambda x: [type(x) in (list, np.ndarray), type(x) not in [np.float64, int]],
        lambda x: [getattr(x, "__len__", None) is None, hasattr(x, "__contains__")],
        dispatched,
        matched,
    ],
)
def test_as_for_the_plain_value(test):
    answers = lambda x: [test(x), test(x[0]), test(np.zeros(2)), test(x.sum()), test(x)]
    with ad.Tape() as tape:
        found = answers(tape.watch(X))
    assert found == answers(X)
    assert not any("__subclasscheck__" in vars(cls) for cls in ABSTRACT)


@pytest.mark.parametrize(
    "test",
    [
        lambda p: type(p["a"]) is np.ndarray,
        lambda p: type(p["a"][0]) == np.float64,  # noqa: E721
        lambda p: type(p["a"] * 2).__name__ == "ndarray",
        lambda p: p["a"].__class__ is np.ndarray,
        lambda p: type(p["a"]) is not type(p["a"][0]),
        lambda p: {np.ndarray: True}.get(type(p["a"])),
        lambda p: issubclass(type(p["a"][0]), float),
        lambda p: isinstance(dict, type) and type("New", (), {}).__module__ == __name__,
    ],
)
def test_type_gives_the_plain_values_class(test):
    f = lambda p: np.sum(p["a"]) * (2 if test(p) else 3)
    assert ad.grad(f)({"a": np.ones(2)})["a"].tolist() == [2, 2]
    assert "type" not in globals()


def test_a_float_that_may_be_numpys_is_refused():
    with pytest.raises(ad.AutodiffError, match="isinstance"):
        ad.grad(lambda x: x if type(x) is float else 2 * x)(1.0)
