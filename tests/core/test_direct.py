"""Ops that a tape records in one call, against its general way and against differences."""

import gc
import math
import operator
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import autodiff as ad
from autodiff.core.record import FlatOperation
from gradients.op import UFUNC_OPS


class GeneralTape(ad.Tape):
    def process(self, op, args, attrs):
        return super().process(op, args, attrs)


def added_in_place(a, b):
    a = a * 1
    a += b
    return a


SMOOTH = [
    *(operator.add, operator.sub, operator.mul, added_in_place),
    lambda a, b: np.multiply(a, b),
    lambda a, b: np.sum(operator.imul(np.array([a, 2.0]), b)),
    lambda a, b: a / (2 + b * b),
    lambda a, b: -a,
    lambda a, b: a**2,
    lambda a, b: np.sin(a),
    lambda a, b: math.tanh(a),
    lambda a, b: math.exp(-a * a),
    lambda a, b: math.log(1 + a * a),
    lambda a, b: np.sqrt(1 + a * a + b * b),
]
ROUGH = [
    *(operator.truediv, operator.pow, operator.mod, max, np.maximum, np.hypot),
    lambda a, b: abs(a),
    lambda a, b: a * a,
    lambda a, b: a**0.5,
    lambda a, b: np.sqrt(a),
    lambda a, b: np.exp(a),
    lambda a, b: np.log(a),
    lambda a, b: math.sqrt(a),
    lambda a, b: math.exp(a),
    lambda a, b: a if a <= b else 2 * b,
    lambda a, b: 1.0 if a == b else a,
    lambda a, b: np.where(a > b, a, b)[()],
    lambda a, b: np.sum(a * np.array([0.0, 2.0]) + np.array([1, -1]) * b),
    lambda a, b: np.mean(np.array([a, b, 1.0])[1:] ** 2),
]
ODD = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 800.0, math.inf, -math.inf, math.nan])
USUAL = st.sampled_from([-1.3, -0.4, 0.3, 0.7, 1.1])


def programs(functions, numbers, kinds):
    place = st.integers(0, 30)
    constant = st.builds(lambda kind, x: kind(x), st.sampled_from(kinds), numbers)
    constants = constant | st.sampled_from([0, 2, -1, np.int64(2)])
    step = st.tuples(st.sampled_from([*functions, "read", "write", "clear"]), place, place)
    lists = lambda items, low, high: st.lists(items, min_size=low, max_size=high)
    return st.tuples(lists(constants, 2, 2), lists(step, 1, 12))


def run(program, x, t):
    constants, steps = program
    buffer, values = x * x, [*constants, t, x[0], x[1], x[-1]]
    for function, i, j in steps:
        a, b = values[~(i % len(values))], values[j % len(values)]
        if function == "read":
            values.append(buffer[i % 3])
        elif function == "write":
            buffer[j % 3] = a
        elif function == "clear":
            buffer[j % 3 :] = a
        else:
            values.append(function(a, b))
    return values[-1] + buffer[0] + t


def outcome(kind, program, x, t):
    try:
        with np.errstate(all="ignore"), kind() as tape:
            sources = tape.watch((x, t))
            y = run(program, *sources)
        records = [
            (r.op, r.attrs, r.line, r.shape, r.dtype, r.hazard, r.zeros, r.result is None)
            for r in tape.operations
        ]
        return records, repr((y, tape.gradient(y, sources)))
    except (ArithmeticError, ValueError, TypeError, ad.AutodiffError) as error:
        return type(error), str(error)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@seed(0)
@settings(max_examples=400, deadline=None, database=None)
@given(
    programs(SMOOTH + ROUGH, ODD, [float, np.float64, np.float32]),
    st.lists(ODD, min_size=4, max_size=4),
    st.sampled_from([np.float64, np.float64, np.float32]),
)
def test_records_and_gradients_are_those_of_the_general_way(program, numbers, dtype):
    x, t = np.array(numbers[:3], dtype), numbers[3]
    with np.printoptions(floatmode="unique"):
        assert outcome(ad.Tape, program, x, t) == outcome(GeneralTape, program, x, t)


@seed(0)
@settings(max_examples=150, deadline=None, database=None)
@given(programs(SMOOTH, USUAL, [float, np.float64]), st.lists(USUAL, min_size=4, max_size=4))
def test_gradients_match_differences(program, numbers):
    f, point = lambda p: run(program, p[:3], p[3]), np.array(numbers)
    slopes = [(f(point + h) - f(point - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    value, gradient = ad.value_and_grad(f)(point)
    np.testing.assert_allclose(value, f(point), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-7 * (1 + abs(value)))


def test_a_scalar_loop_makes_only_flat_records():
    with ad.Tape() as tape:
        x = tape.watch(np.ones(3))
        x[0] = 2.0
        for i in (1, 2):
            x[i] = 0.5 * np.exp(x[i - 1]) - np.float64(2) / -x[i]
    assert {type(record) for record in tape.operations[1:]} == {FlatOperation}
    product = next(record for record in tape.operations if record.name == "Mul")
    assert len(product.inputs) == 2
    assert product.inputs[0] == 0.5
    assert "x[i] = 0.5 * np.exp" in product.line


@pytest.mark.parametrize("name", ["Mul", "Exp", "Index", "Update"])
def test_an_override_gets_every_value(name):
    registry, seen = ad.GradientRegistry(), []
    usual = registry.lookup(name)

    @registry.register(name, override=True)
    def doubled(op, grad):
        seen.append((*op.inputs, *op.outputs))
        return [None if g is None else 2 * g for g in usual(op, grad)]

    def f(x):
        x[1] = 0.0
        x[1] = 3 * math.exp(x[0])
        return np.sum(x[1:] if name != "Index" else x * [0, 1])

    factor = 4 if name == "Update" else 2
    np.testing.assert_allclose(ad.grad(f, registry=registry)(np.zeros(2)), [3 * factor, 0])
    assert seen


def test_a_write_leaves_alone_an_array_that_a_rule_reads():
    def f(x):
        x[0] = 1.0
        total = np.sum(x * x)
        x[1] = 5.0
        return total + x[1]

    np.testing.assert_array_equal(ad.grad(f)(np.array([2.0, 3.0])), [0, 6])


def test_a_paused_tape_records_nothing():
    with ad.Tape() as tape:
        x = tape.watch(np.array([2.0, 3.0]))
        first = x[0]
        with tape.stop_recording():
            constant = math.exp(first) * x[1] - np.sin(first) * 0
        y = constant * first
    np.testing.assert_allclose(tape.gradient(y, x), [3 * math.exp(2), 0])


@pytest.mark.filterwarnings("ignore")
def test_every_ufunc_is_recorded_alike():
    def result(kind, ufunc, traced, numbers):
        try:
            with kind() as tape:
                inputs = [tape.watch(x) if own else x for x, own in zip(numbers, traced)]
                y = ufunc(*inputs)
            return repr(tape.gradient(y, [x for x, own in zip(inputs, traced) if own]))
        except (TypeError, ValueError) as error:
            return type(error)

    for ufunc, op in list(UFUNC_OPS.items()):
        if op.kind != "constant" and ufunc.nin <= 2:
            for traced in [[1]] if ufunc.nin == 1 else [[1, 1], [1, 0], [0, 1]]:
                for numbers in ([0.3, 0.6], [np.array([0.3, 0.4]), np.float32([2, 1])]):
                    case = ufunc, traced, numbers
                    assert result(ad.Tape, *case) == result(GeneralTape, *case), case


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold()
    ad.grad(lambda x: x * x)(1.0)
    assert gc.get_threshold() == before
    try:
        ad.grad(lambda x: gc.set_threshold(500, 5, 7) or x)(1.0)
        assert gc.get_threshold()[:2] == (500, 5)
        assert gc.get_threshold()[2] in (0, 7)  # some versions of Python have no third
    finally:
        gc.set_threshold(*before)


def test_an_eager_gradient_loads_no_compiler():
    script = "import sys, autodiff; autodiff.grad(abs)(1.0); assert 'llvmlite' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
