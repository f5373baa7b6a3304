"""`print(tape)` and `tape.draw()`."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import autodiff as ad

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")


def regression():
    with ad.Tape() as tape:
        w = tape.watch(np.ones(5))
        y = np.exp(np.ones((100, 5)) @ w)
        loss = np.sum(y * y) * 0.5
    return tape, loss, w


def chain(steps):
    with ad.Tape() as tape:
        x = tape.watch(np.ones(10))
        for _ in range(steps):
            x = np.sin(x)
    return tape


def drawn(graph, kind):
    """The lines of text in each node, or the title of each edge, as `dot` renders them."""
    svg = ElementTree.fromstring(graph.pipe("svg"))
    tag = "{*}text" if kind == "node" else "{*}title"
    groups = svg.iterfind(f".//{{*}}g[@class='{kind}']")
    return [[text.text for text in group.iterfind(tag)] for group in groups]


def test_table_gives_shapes_and_counts_shared_memory_once():
    assert str(regression()[0]).splitlines() == [
        "Tape: 1 watched, 5 operations, 4.8 kB held",
        "value  op      inputs               output        holds",
        "%0     MatMul  float64[100,5], in0  float64[100]   4 kB",
        "%1     Exp     %0                   float64[100]  800 B",
        "%2     Mul     %1, %1               float64[100]    0 B",
        "%3     Sum     %2                   float64[]       0 B",
        "%4     Mul     %3, 0.5              float64[]       0 B",
    ]


def test_a_long_table_is_shortened():
    lines = str(chain(10_000)).splitlines()
    assert len(lines) < 30
    assert lines[0] == "Tape: 1 watched, 10,000 operations, 800 kB held"
    assert "... 9,976 more hold 798 kB: 9,976 Sin" in lines
    assert lines[-1].startswith("%9999")


def test_empty_and_spent_tapes():
    assert str(ad.Tape()) == "Tape: 0 watched, 0 operations, 0 B held"
    tape, loss, w = regression()
    tape.gradient(loss, w)
    assert str(tape).startswith("Tape: 1 watched, 5 operations, 0 B held")
    pytest.importorskip("graphviz")
    with pytest.raises(ad.AutodiffError, match="persistent=True"):
        tape.draw()


def test_several_outputs_under_an_outer_tape():
    split = ad.primitive("Split")(lambda x: (x[:1], x[1:]))
    with ad.Tape() as outer, ad.Tape() as inner:
        np.sin(split(inner.watch(outer.watch(np.ones(3))))[1])
    assert "float64[1], float64[2]" in str(inner)
    assert "%0.1" in str(inner)


@needs_dot
def test_drawing_follows_the_data_and_shows_in_a_notebook():
    graph = regression()[0].draw()
    assert ["%1 Exp", "float64[100]", "holds 800 B"] in drawn(graph, "node")
    edges = ["in0->op0", "op0->op1", "op1->op2", "op2->op3", "op3->op4"]
    assert sorted(title for (title,) in drawn(graph, "edge")) == edges
    assert "<svg" in graph._repr_mimebundle_()["image/svg+xml"]


@needs_dot
def test_a_long_drawing_is_shortened():
    nodes = drawn(chain(1000).draw(limit=5), "node")
    assert len(nodes) == 6
    assert ["995 earlier operations", "hold 79.6 kB"] in nodes


@needs_dot
@pytest.mark.parametrize("name", ['a"]; b [label="c', "<b>x</b>", r"\N\"", "&amp;", "a:b\n\x1b"])
def test_an_op_name_stays_text(name):
    with ad.Tape() as tape:
        ad.primitive(name)(np.sin)(tape.watch(1.0))
    shown = name if name.isprintable() else repr(name)
    assert [lines[0] for lines in drawn(tape.draw(), "node")] == ["in0", f"%0 {shown}"]
    assert shown in str(tape).splitlines()[2]
