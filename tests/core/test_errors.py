import ctypes
import pickle

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.5, 2.0])


def with_rule(rule):
    registry = ad.GradientRegistry()
    registry.register("Exp", override=True)(rule)
    return registry


def recorded(persistent=False):
    with ad.Tape(persistent) as tape:
        x = tape.watch(X)
        return tape, x, x * x


def no_rule():
    ad.grad(lambda x: np.sum(ad.primitive("Bare")(np.exp)(x)))(X)


def no_forward_rule():
    ad.jvp(ad.primitive("Bare")(np.exp), (X,), (X,))


def duplicate():
    ad.GradientRegistry().register("Exp")(lambda op, g: g)


def wrong_count():
    ad.grad(lambda x: np.sum(np.exp(x)), registry=with_rule(lambda op, g: (g, g)))(X)


def wrong_shape():
    ad.grad(lambda x: np.sum(np.exp(x)), registry=with_rule(lambda op, g: (g[:1],)))(X)


def forgotten_return():
    ad.grad(lambda x: np.sum(np.exp(x)), registry=with_rule(lambda op, g: None))(X)


def spent_tape():
    tape, x, y = recorded()
    [tape.gradient(y, x) for _ in range(2)]


def target_never_recorded():
    tape, x, y = recorded()
    tape.gradient(y * 2, x)


def source_never_watched():
    tape, _, y = recorded()
    tape.gradient(y, {"w": X})


def watch_outside_the_block():
    ad.Tape().watch(X)


def non_scalar_loss():
    ad.grad(np.sin)(X)


def no_loss():
    ad.grad(lambda x: None)(X)


def complex_loss():
    ad.grad(lambda x: x * 1j)(1.0)


def integer_input():
    ad.grad(lambda p: p["a"][0])({"a": [1.0, np.arange(2)]})


def argnums_too_high():
    ad.grad(np.sum, 1)(X)


def missing_aux():
    ad.grad(np.sum, has_aux=True)(X)


def conversion():
    ad.grad(lambda x: ctypes.c_double(x))(1.0)


def wrong_cotangent():
    ad.vjp(np.sin, X)[1](np.ones(3))


def complex_tangent():
    ad.jvp(np.sin, (1.0,), (1j,))


def not_callable():
    ad.grad(X)


def uneven_batches():
    ad.vmap(np.add)(X, np.ones(3))


def branch_under_vmap():
    ad.vmap(lambda x: x if x > 1 else -x)(X)


@pytest.mark.parametrize(
    "mistake, kind, words",
    [
        (no_rule, TypeError, "'Bare' has no gradient rule(.|\n)*register_gradient"),
        (no_forward_rule, TypeError, "'Bare' has no gradient rule"),
        (duplicate, ValueError, "'Exp' already(.|\n)*override=True"),
        (wrong_count, ValueError, r"Exp returned 2 gradient\(s\) for 1"),
        (wrong_shape, ValueError, r"Exp returned shape \(1,\)"),
        (forgotten_return, ValueError, r"Exp returned nothing"),
        (spent_tape, ValueError, "persistent=True"),
        (target_never_recorded, ValueError, "never recorded target"),
        (source_never_watched, ValueError, r"never watched sources\['w'\](.|\n)*x = tape.watch"),
        (watch_outside_the_block, ValueError, "with tape"),
        (non_scalar_loss, TypeError, r"shape \(2,\)(.|\n)*np.sum"),
        (no_loss, TypeError, "returned None"),
        (complex_loss, TypeError, "complex128"),
        (integer_input, TypeError, r"args\[0\]\['a'\]\[1\]: it holds int64"),
        (argnums_too_high, ValueError, "argnums=1"),
        (missing_aux, TypeError, "pair"),
        (conversion, TypeError, "ad.primitive"),
        (wrong_cotangent, ValueError, r"\(3,\)"),
        (complex_tangent, TypeError, "complex"),
        (not_callable, TypeError, "function"),
        (uneven_batches, ValueError, r"\[2, 3\]"),
        (branch_under_vmap, TypeError, "np.where"),
    ],
)
def test_names_the_cause_the_line_and_the_fix(mistake, kind, words):
    with pytest.raises(kind, match=words) as caught:
        mistake()
    error = caught.value
    last_line = max(line for *_, line in mistake.__code__.co_lines() if line)
    assert isinstance(error, ad.AutodiffError) and error.fix
    assert f"{__file__}:{last_line}: " in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert ad.grad(np.square)(3.0) == 6


def test_a_missing_rule_can_be_registered_and_the_tape_asked_again():
    registry = ad.GradientRegistry()
    with ad.Tape(persistent=True, registry=registry) as tape:
        x = tape.watch(1.0)
        y = ad.primitive("Double")(lambda x: 2 * x)(x)
    with pytest.raises(ad.AutodiffError):
        tape.gradient(y, x)
    registry.register("Double")(lambda op, g: 2 * g)
    assert tape.gradient(y, x) == 2
