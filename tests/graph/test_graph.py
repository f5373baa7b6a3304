import dataclasses

import numpy as np
import pytest

from autodiff.compiler.recorder import graph_of
from autodiff.graph.nodes import Graph
from autodiff.graph.printer import show
from autodiff.graph.verifier import verify
from gradients import Op

X = np.ones(2)


def nested():
    outer, inner = Graph(), graph_of(lambda x: np.exp(x) * 2, X)
    x = outer.add(X, inner.inputs[0].op, (), {})
    outer.outputs = [outer.add(X, Op("Loop", print, "general"), (x,), {"body": inner, "turns": 3})]
    return outer, inner


def test_printing():
    assert show(nested()[0]).splitlines() == [
        "graph(%0: float64[2])",
        "  %1: float64[2] = Loop(%0, turns=3)",
        "    body = graph(%0: float64[2])",
        "      %1: float64[2] = Exp(%0)",
        "      %2: int64[] = Constant(value=2)",
        "      %3: float64[2] = Mul(%1, %2)",
        "      return %3",
        "  return %1",
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda outer, inner: inner.nodes.reverse(), "no earlier node"),
        (lambda outer, inner: setattr(inner.nodes[1], "args", (outer.inputs[0],)), "no earlier"),
        (lambda outer, inner: outer.nodes.append(outer.nodes[-1]), "twice"),
        (lambda outer, inner: inner.inputs.clear(), "inputs"),
        (lambda outer, inner: outer.outputs.append(dataclasses.replace(outer.nodes[1])), "output"),
    ],
)
def test_the_verifier_finds_faults_at_any_depth(damage, message):
    outer, inner = nested()
    verify(outer)
    damage(outer, inner)
    with pytest.raises(ValueError, match=message):
        verify(outer)
