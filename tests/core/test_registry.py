import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autodiff as ad

X = np.array([0.5, -1.5, 2.0])


def test_lists_and_finds_the_built_in_rules():
    registry = ad.default_registry
    assert {"Exp", "MatMul", "Relu", "Min", "Max"} <= set(registry)
    assert "Nonesuch" not in registry and len(registry) == len(list(registry))
    with pytest.raises(ad.AutodiffError, match="Nonesuch"):
        registry.lookup("Nonesuch")


def test_an_override_stays_in_its_copy():
    registry = ad.default_registry.copy()
    registry.register("Exp", override=True)(lambda op, g: (g,))
    f = lambda x: np.sum(np.exp(x))
    assert_array_equal(ad.grad(f, registry=registry)(X), 1)
    assert_array_equal(ad.jvp(np.exp, (X,), (X,), registry=registry)[1], X)
    assert_allclose(ad.grad(f)(X), np.exp(X))


@pytest.mark.parametrize(
    "name, f",
    [
        ("Mul", lambda x: x * x[:, None]),
        ("Max", np.max),
        ("Index", lambda x: x[[0, 0]]),
        ("Maximum", lambda x: np.maximum(x, 0)),
        ("Concatenate", lambda x: np.concatenate([x, X, x])),
    ],
)
def test_a_rule_can_call_the_built_in_one(name, f):
    registry = ad.default_registry.copy()
    built_in = registry.lookup(name)
    doubled = lambda op, g: built_in(op, 2 * g)
    registry.register(name, override=True)(doubled)
    loss = lambda x: np.sum(f(x))
    assert_allclose(ad.grad(loss, registry=registry)(X), 2 * ad.grad(loss)(X))


def test_a_built_in_rule_runs_on_a_recorded_operation():
    with ad.Tape() as tape:
        np.sin(tape.watch(X))
    (op,) = tape.operations
    assert_allclose(ad.default_registry.lookup(op.name)(op, np.ones(3)), [np.cos(X)])


def test_a_step_can_be_given_a_gradient():
    registry = ad.default_registry.copy()
    registry.register("Floor", override=True)(lambda op, g: g)
    assert_array_equal(ad.grad(lambda x: np.sum(np.floor(x) * X), registry=registry)(X), X)


def test_a_rule_registered_after_recording_cannot_read_a_dropped_value():
    with ad.Tape(registry=ad.GradientRegistry()) as tape:
        x = tape.watch(X)
        y = np.exp(x)
    tape.registry.register("Exp", override=True)(lambda op, g: g * op.inputs[0])
    with pytest.raises(ad.AutodiffError, match="before recording"):
        tape.gradient(y, x)


def test_a_rule_that_writes_harms_nothing():
    def careless(op, g):
        g *= op.outputs[0]
        op.outputs[0][:] = op.inputs[0][:] = 0
        return g

    registry = ad.GradientRegistry()
    registry.register("Exp", override=True)(careless)
    f = lambda x: np.sum(np.sin(x) + np.exp(x))
    assert_allclose(ad.grad(f, registry=registry)(X), np.cos(X) + np.exp(X))


@pytest.mark.parametrize(
    ("names", "spellings"),
    [
        ("Round Rint", [np.round, np.rint, lambda x: x.round(1), lambda x: round(x, 2)]),
        ("Sigmoid Expit", [ad.nn.sigmoid, special.expit]),
        ("Sqrt", [np.sqrt, lambda x: x + np.sqrt(np.sum(np.square(x - 2)))]),
    ],
)
def test_an_override_reaches_every_spelling(names, spellings):
    for name in names.split():
        registry, calls = ad.GradientRegistry(), []
        registry.register(name, override=True)(lambda op, g, calls=calls: calls.append(op) or g)
        assert all(ad.grad(f, registry=registry)(2.0) == 1 for f in spellings)
        assert len(calls) == len(spellings)


@pytest.mark.parametrize(
    ("name", "override", "meant"),
    [("ReLU", True, "Relu"), ("mat_mul", False, "MatMul"), ("Maximun", True, "Maximum")],
)
def test_a_misspelt_name_is_refused(name, override, meant):
    registry = ad.GradientRegistry()
    for register in (registry.register, registry.register_jvp):
        with pytest.raises(ad.AutodiffError, match=f"write '{meant}'"):
            register(name, override=override)(lambda op, g: g)
