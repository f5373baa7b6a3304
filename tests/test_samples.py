"""One harness that puts every sample through every mode. It does not use the product's checker."""

import contextlib
import copy
import functools
import warnings

import numpy as np
import optree
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import autodiff as ad
from autodiff.core.errors import TracingError
from gradients import OPS

CASES = [
    pytest.param(sample, id=f"{key}-{i}")
    for key, family in samples.table().items()
    for i, sample in enumerate(family)
]
every_sample = pytest.mark.parametrize("sample", CASES)


def leaves(tree):
    return [np.asarray(x) for x in optree.tree_leaves(tree)]


def plainly(f, args):
    return f(*copy.deepcopy(args))


def roundoff(*trees):
    """The precision of the coarsest floating-point array."""
    inexact = [x for x in leaves(trees) if x.dtype.kind in "fc"]
    return max((float(np.finfo(x.dtype).eps) for x in inexact), default=2.0**-52)


def noise(tree, seed):
    rng = np.random.default_rng(seed)

    def like(x):
        x = np.asarray(x)
        real, imag = rng.uniform(-1, 1, (2, *x.shape))
        return np.asarray(real + 1j * imag if x.dtype.kind == "c" else real).astype(x.dtype)

    return optree.tree_map(like, tree)


def moved(args, direction, step):
    return optree.tree_map(lambda x, v: np.asarray(x + step * v), args, direction)


def dot(xs, ys):
    pairs = zip(leaves(xs), leaves(ys), strict=True)
    return sum(np.vdot(x, y).real for x, y in pairs if x.dtype.kind in "fc")


def assert_close(got, want, tolerance, same_dtype=True):
    for a, b in zip(leaves(got), leaves(want), strict=True):
        assert a.shape == b.shape
        assert a.dtype == b.dtype or not same_dtype
        if b.dtype.kind in "fc":
            scale = np.max(np.abs(b), initial=1.0, where=np.isfinite(b))
            if not np.all(np.abs(a - b) <= tolerance * scale):  # much faster than what follows
                np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(a, b)


def assert_same_specs(got, want):
    assert [(x.shape, x.dtype) for x in leaves(got)] == [(x.shape, x.dtype) for x in leaves(want)]


def pulled_back(f):
    def value_and_gradients(args, weights):
        value, pullback = ad.vjp(f, *args)
        return value, pullback(weights)

    return value_and_gradients


def assert_derivatives(f, args):
    """Both modes against central differences, and against each other (the adjoint identity)."""
    want = plainly(f, args)
    direction, weights, eps = noise(args, 1), noise(want, 2), roundoff(args, want)
    value, gradients = pulled_back(f)(args, weights)
    forward_value, tangents = ad.jvp(f, args, direction)
    assert_close(value, want, eps**0.6)
    assert_close(forward_value, want, eps**0.6)
    assert_same_specs(gradients, args)
    assert_same_specs(tangents, want)

    step = eps ** (1 / 3) / 4
    up, down = (leaves(f(*moved(args, direction, h))) for h in (step, -step))
    for tangent, y, a, b in zip(leaves(tangents), leaves(want), up, down):
        if y.dtype.kind in "fc":
            finite = np.isfinite(y)
            size = np.max(np.abs(y), initial=1.0, where=finite)
            slopes = (a[finite] - b[finite]) / (2 * step)
            assert_close(tangent[finite], slopes, eps**0.4 * size, same_dtype=False)
    size = 1 + dot(*optree.tree_map(np.abs, (leaves(gradients), leaves(direction))))
    assert dot(gradients, direction) == pytest.approx(dot(weights, tangents), abs=eps**0.6 * size)


def examples(sample):
    """The sample's arguments, and others. Flipped ones sort differently, if they are valid."""
    nudged = moved(sample.args, noise(sample.args, 3), 1e-4)
    flipped = optree.tree_map(lambda x: np.array(np.flip(x), order="C"), nudged)
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("error")
        result = plainly(sample.function, flipped)
        assert_same_specs(result, plainly(sample.function, sample.args))
        assert all(np.isfinite(y).all() for y in leaves(result))
        return [sample.args, nudged, flipped]
    return [sample.args, nudged]


def stacked(trees):
    return optree.tree_map(lambda *each: np.stack(each), *trees)


def in_single_precision(tree):
    narrower = {np.dtype(float): np.float32, np.dtype(complex): np.complex64}
    return optree.tree_map(lambda x: np.array(x, narrower.get(np.asarray(x).dtype)), tree)


@every_sample
def test_value_and_first_derivative(sample):
    before = copy.deepcopy(sample.args)
    assert_derivatives(sample.function, sample.args)
    assert_close(sample.args, before, 0)


@every_sample
def test_second_derivative(sample):
    f, args = sample.function, sample.args
    results = leaves(plainly(f, args))
    places = [i for i, y in enumerate(results) if y.dtype.kind in "fc"]

    def inexact_results(*args):
        flat = optree.tree_leaves(f(*args))
        return [flat[i] for i in places]

    weights = noise([results[i] for i in places], 4)
    assert_derivatives(lambda x, w: pulled_back(inexact_results)(x, w)[1], (args, weights))
    assert_derivatives(lambda x, v: ad.jvp(inexact_results, x, v)[1], (args, noise(args, 5)))


@every_sample
def test_single_precision(sample):
    f, args = sample.function, in_single_precision(sample.args)
    want = plainly(f, args)
    weights = noise(want, 2)
    value, gradients = pulled_back(f)(args, weights)
    assert_close(value, want, 1e-4)
    assert_close(gradients, in_single_precision(pulled_back(f)(sample.args, weights)[1]), 1e-3)
    assert_same_specs(ad.jvp(f, args, noise(args, 1))[1], want)


@every_sample
def test_vmap_against_a_loop(sample):
    f, batch = pulled_back(sample.function), examples(sample)
    value = plainly(sample.function, sample.args)
    weights = [noise(value, seed) for seed in range(len(batch))]
    tolerance = roundoff(sample.args, value) ** 0.6
    # The gradient alone is batched in a Jacobian, and one argument alone in per-example gradients.
    choices = [(0,) * len(sample.args), (None,) * len(sample.args)]
    if len(sample.args) > 1:
        choices += [tuple(0 if i == j else None for i in range(len(sample.args))) for j in (0, 1)]
    for axes in choices:
        pick = lambda args, axes=axes: tuple(
            shared if axis is None else x for x, shared, axis in zip(args, sample.args, axes)
        )
        count = len(batch) if len(set(axes)) == 1 else 2  # flipped arguments only go together
        try:
            got = ad.vmap(f, (axes, 0))(pick(stacked(batch[:count])), stacked(weights[:count]))
        except TracingError:
            if not sample.branches:
                raise
        else:
            want = [f(pick(args), w) for args, w in zip(batch[:count], weights)]
            assert_close(got, stacked(want), tolerance)


@every_sample
def test_compiled_against_eager(sample):
    eager = pulled_back(sample.function)
    compiled = ad.jit(eager, strict=True)
    value = plainly(sample.function, sample.args)
    for seed, args in enumerate(examples(sample)):
        args, weights = optree.tree_map(np.asarray, args), noise(value, seed)
        assert_close(compiled(args, weights), eager(args, weights), roundoff(args, value) ** 0.6)


@every_sample
def test_checkpointed_and_compiled_values_are_the_plain_ones(sample):
    f, args = sample.function, optree.tree_map(np.asarray, sample.args)
    want = plainly(f, args)
    weights, tolerance = noise(want, 2), roundoff(args, want) ** 0.6
    gradients = pulled_back(f)(args, weights)[1]
    assert_close(pulled_back(ad.checkpoint(f))(args, weights), (want, gradients), tolerance)
    assert_close(plainly(ad.jit(f, strict=True), args), want, tolerance)


@contextlib.contextmanager
def watching_ops():
    """The set of names of the ops that run inside the block."""
    ran, impls = set(), {op: op.impl for op in OPS.values()}

    def run(op, /, *inputs, **attrs):
        ran.add(op.name)
        return impls[op](*inputs, **attrs)

    for op in impls:
        op.impl = functools.partial(run, op)
    try:
        yield ran
    finally:
        for op, impl in impls.items():
            op.impl = impl


def run_traced(sample):
    value, pullback = ad.vjp(sample.function, *sample.args)
    pullback(noise(value, 0))
    with contextlib.suppress(TracingError):  # only under vmap and jit are integers traced
        ad.vmap(sample.function)(*stacked([sample.args]))


def test_every_op_is_run_by_a_sample():
    for family in samples.table().values():  # SciPy's ops are defined when they are first needed
        ad.vjp(family[0].function, *family[0].args)
    covered, misfiled = set(), []
    with watching_ops() as ran:
        for key, family in samples.table().items():
            ran.clear()
            for sample in family:
                run_traced(sample)
            covered |= ran
            if key in OPS and key not in ran:
                misfiled.append(key)
    assert not misfiled, "these ops' own samples do not run them"
    assert sorted(set(OPS) - covered) == []


def arguments_of_shapes(shapes, low, high):
    """Entries without ties, within an argument or between two."""
    sizes = [int(np.prod(shape)) for shape in shapes]
    entries = np.random.default_rng(0).permutation(np.linspace(low, high, sum(sizes)))
    parts = np.split(entries, np.cumsum(sizes)[:-1])
    return tuple(part.reshape(shape) for part, shape in zip(parts, shapes))


SMALL = {"min_dims": 0, "max_dims": 3, "min_side": 0, "max_side": 3}
BINARY = sorted(
    name
    for name, op in OPS.items()
    if op.kind == "elementwise" and op.ufunc is not None and "dd->d" in op.ufunc.types
    if getattr(np, op.ufunc.__name__, None) is op.ufunc
)


@pytest.mark.parametrize("name", BINARY)
@given(shapes=hnp.mutually_broadcastable_shapes(num_shapes=2, **SMALL))
def test_binary_ops_broadcast(name, shapes):
    assert_derivatives(OPS[name].ufunc, arguments_of_shapes(shapes.input_shapes, 1.03, 1.9))


@given(hnp.mutually_broadcastable_shapes(num_shapes=3, **SMALL))
def test_where_broadcasts(shapes):
    args = arguments_of_shapes(shapes.input_shapes, 1.03, 1.9)
    assert_derivatives(lambda c, a, b: np.where(c > 1.4321, np.exp(a), np.log(b)), args)


@pytest.mark.parametrize("reduce", [np.sum, np.mean, np.max, np.min])
@given(data=st.data(), keepdims=st.booleans())
def test_reductions_over_any_axes(reduce, data, keepdims):
    shape = data.draw(hnp.array_shapes(min_dims=0, max_dims=4, max_side=3))
    axis = data.draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    args = arguments_of_shapes([shape], -1, 1)
    assert_derivatives(lambda x: reduce(x, axis=axis, keepdims=keepdims), args)


@given(hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
def test_matmul_broadcasts(shapes):
    args = arguments_of_shapes(shapes.input_shapes, -1, 1)
    assert_derivatives(np.matmul, args)
    mapped = ad.vmap(np.matmul)(*stacked([args, moved(args, args, 1.0)]))
    assert_close(mapped, np.stack([np.matmul(*args), 4 * np.matmul(*args)]), 1e-12)
