import math
from ctypes import c_double

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.array([0.5, -1.5, 2.0])


@ad.primitive("TestErf")
def erf(x):
    return np.vectorize(math.erf)(x)


@ad.register_gradient("TestErf")
def _(op, g):
    return g * 2 / math.sqrt(math.pi) * np.exp(-(op.inputs[0] ** 2))


@ad.primitive("TestForwardOnly")
def forward_only(x, y):
    return x * y


@ad.register_jvp("TestForwardOnly")
def _(op, tangents):
    return tangents[0] * op.inputs[1] + op.inputs[0] * tangents[1]


@ad.primitive("TestOpaqueRule")
def opaque_rule(x):
    return x * x


@ad.register_gradient("TestOpaqueRule")
def _(op, g):
    return 2 * c_double(op.inputs[0]).value * c_double(g).value


def test_one_rule_serves_every_mode_and_order():
    slope = 2 / math.sqrt(math.pi) * np.exp(-X * X)
    f = lambda x: np.sum(erf(x))
    assert_allclose(ad.grad(f)(X), slope)
    assert_allclose(ad.jvp(erf, (X,), (X,))[1], slope * X)
    assert_allclose(ad.vmap(ad.grad(erf))(X), slope)
    assert_allclose(ad.hessian(f)(X), np.diag(-2 * X * slope))
    assert_allclose(ad.hvp(f, (X,), (X,)), -2 * X * X * slope)


def test_a_forward_rule_alone():
    f = lambda x: forward_only(x, X)
    assert_array_equal(ad.jvp(f, (X,), (X,))[1], X * X)
    assert_array_equal(ad.jacobian(f)(X), np.diag(X))
    with pytest.raises(ad.AutodiffError, match="no gradient rule"):
        ad.vjp(f, X)[1](X)


def test_an_opaque_rule_serves_first_order_reverse_mode_only():
    assert ad.grad(opaque_rule)(3.0) == 6
    with pytest.raises(ad.AutodiffError, match="register_jvp"):
        ad.jvp(opaque_rule, (3.0,), (1.0,))
    with pytest.raises(ad.AutodiffError, match="rule of TestOpaqueRule"):
        ad.grad(ad.grad(opaque_rule))(3.0)
    with pytest.raises(ad.AutodiffError, match="rule of TestOpaqueRule"):
        ad.vmap(ad.grad(opaque_rule))(X)


def test_a_body_may_write_to_its_input_and_reuse_its_output():
    out, registry = np.empty(3), ad.GradientRegistry()

    @ad.primitive("Square")
    def square(x):
        x *= x
        out[:] = x
        return out

    registry.register("Square", override=True)(lambda op, g: 2 * g * op.inputs[0])
    f = lambda x: np.sum(square(x) * square(2 * x) + x)
    assert_allclose(ad.grad(f, registry=registry)(X), 16 * X**3 + 1)


def test_an_integer_output_and_an_unused_one():
    registry = ad.GradientRegistry()
    top = ad.primitive("Top")(lambda x: (np.max(x), np.argmax(x), np.min(x)))
    registry.register("Top")(lambda op, g: g[0] * (np.arange(3) == op.outputs[1]) + g[2])
    assert_array_equal(ad.grad(lambda x: top(x)[0] * top(x)[1], registry=registry)(X), [0, 0, 2])


def test_traced_values_must_come_by_position():
    with pytest.raises(ad.AutodiffError, match="keyword `w`"):
        ad.grad(lambda w: ad.primitive("P")(lambda *, w: w)(w=w))(1.0)
    with pytest.raises(ad.AutodiffError, match="not one of its inputs"):
        ad.grad(lambda w: ad.primitive("P")(lambda x: w * x)(2.0))(1.0)


def test_a_body_may_call_grad_on_code_with_buffers():
    def square(x):
        out = np.zeros(1)
        out[0] = x * x
        return out[0]

    registry = ad.GradientRegistry()
    slope = ad.primitive("Slope")(ad.grad(square))
    registry.register("Slope")(lambda op, g: 2 * g)
    assert ad.value_and_grad(slope, registry=registry)(3.0) == (6, 2)


@pytest.mark.parametrize("body", [lambda x: {"y": x}, lambda x: None, lambda x: (x, object())])
def test_a_result_that_is_no_array_is_refused(body):
    with pytest.raises(ad.AutodiffError, match="The primitive P returned a"):
        ad.primitive("P")(body)(X)


CELL = """
@ad.primitive("TestCell")
def f(x):
    return {}
"""
RULE = """
@ad.register_gradient("TestCell")
def _(op, g):
    return {}
"""


def test_a_cell_can_be_run_again_and_edited():
    def run(cell):
        exec(cell, names := {"ad": ad})
        return names["f"]

    first = run(CELL.format("2 * x") + RULE.format("2 * g"))
    again = run(CELL.format("2 * x") + RULE.format("2 * g"))
    without_its_rule = run(CELL.format("2 * x"))
    assert [ad.grad(f)(1.0) for f in (first, again, without_its_rule)] == [2, 2, 2]
    with pytest.raises(ad.AutodiffError, match="another primitive"):
        ad.grad(run(CELL.format("3 * x")))(1.0)
    assert ad.grad(run(CELL.format("3 * x") + RULE.format("3 * g")))(1.0) == 3


@pytest.mark.parametrize(
    "slope",
    [
        ad.grad,
        lambda f, **options: ad.jit(ad.grad(f, **options)),
        lambda f, **options: ad.grad(ad.jit(f), **options),
        lambda f, **options: ad.grad(ad.checkpoint(f), **options),
        lambda f, **options: lambda x: ad.jvp(f, (x,), (1.0,), **options)[1],
    ],
)
def test_a_rule_does_not_serve_a_namesake(slope):
    registry = ad.GradientRegistry()

    def scaling(k):
        f = ad.primitive("TestScaling")(lambda x: k * x)
        registry.register("TestScaling")(lambda op, g: k * g)
        registry.register_jvp("TestScaling")(lambda op, tangents: k * tangents[0])
        return f

    double, triple = scaling(2), scaling(3)
    assert slope(triple, registry=registry)(1.0) == 3
    for other in (double, ad.primitive("TestScaling")(np.sin)):
        with pytest.raises(ad.AutodiffError, match="another primitive"):
            slope(other, registry=registry)(1.0)


def test_a_rule_that_comes_first_serves_one_body_with_any_data():
    registry = ad.GradientRegistry()
    registry.register("TestWeighted")(lambda op, g: g * op.outputs[0] / op.inputs[0])
    f = lambda x, w: ad.primitive("TestWeighted")(lambda x: w * x)(x)
    assert [ad.grad(f, registry=registry)(1.0, w) for w in (2.0, 3.0)] == [2, 3]
    with pytest.raises(ad.AutodiffError, match="another primitive"):
        ad.grad(ad.primitive("TestWeighted")(np.sin), registry=registry)(1.0)


def test_a_primitive_leaves_the_built_in_op_of_its_name_alone():
    registry = ad.GradientRegistry()
    step = ad.primitive("Arcsinh")(lambda x: 5 * x)
    registry.register("Arcsinh")(lambda op, g: 5 * g)
    f = lambda x: step(x) + np.arcsinh(x)
    assert ad.grad(f, registry=registry)(0.0) == 6
    assert ad.jvp(f, (0.0,), (1.0,), registry=registry)[1] == 6
