import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

A = np.arange(6.0).reshape(2, 3)


def test_axes_follow_the_nesting():
    f = lambda p, k, *, s: {"y": p["a"] * p["b"] + s, "k": k}
    mapped = ad.vmap(f, ({"a": -1, "b": None}, None), {"y": 1, "k": None})
    found = mapped({"a": A, "b": A[:, 0]}, "text", s=np.arange(3))
    assert_array_equal(found["y"], A * A[:, :1] + np.arange(3))
    assert found["k"] == "text"


def test_an_output_that_is_the_same_for_all_is_repeated():
    found = ad.vmap(lambda x: 1.0)(A)
    assert_array_equal(found, [1, 1])
    assert found.flags.writeable


def test_nested_maps_and_closures():
    outer = ad.vmap(lambda a: ad.vmap(lambda b: a * b)(A[1]))
    assert_array_equal(outer(A[0]), np.outer(A[0], A[1]))


def test_no_examples():
    assert ad.vmap(ad.grad(lambda x: np.sum(x * x)))(A[:0]).shape == (0, 3)


def test_per_sample_gradients_match_a_loop():
    loss = lambda w, x: np.sum(np.tanh(w @ x))
    found = ad.vmap(ad.grad(loss), (None, 0))(A / 9, A)
    assert_allclose(found, [ad.grad(loss)(A / 9, x) for x in A])


def test_writes_do_not_reach_the_argument():
    def f(x):
        x[0] = -1
        return x

    assert_array_equal(ad.vmap(f)(A)[:, 0], -1)
    assert A[0, 0] == 0


def test_a_value_that_outlives_the_call_is_refused():
    kept = []
    ad.vmap(kept.append)(A)
    with pytest.raises(ad.AutodiffError, match="has ended"):
        kept[0] + 1


def test_an_axis_out_of_range_is_named():
    with pytest.raises(ad.AutodiffError, match="axis 2"):
        ad.vmap(np.sum, 2)(A)


def test_an_argument_with_no_such_axis_is_named():
    with pytest.raises(ad.AutodiffError, match=r" args\[1\]\['rate'\]"):
        ad.vmap(lambda x, p: x)(A, {"rate": 0.1})
    with pytest.raises(ad.AutodiffError, match=r"kwargs\['rate'\]"):
        ad.vmap(lambda x, rate: x)(A, rate=0.1)
