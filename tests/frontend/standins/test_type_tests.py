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
