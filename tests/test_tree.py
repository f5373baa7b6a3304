import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad


@dataclasses.dataclass
class Layer:
    w: np.ndarray
    b: float
    sizes: tuple = (2, 3)


class Net:
    def __init__(self):
        self.layers = [Layer(np.ones((2, 3), np.float32), 0.5), Layer(np.array([1 + 2j]), 2.0)]
        self.rng, self.labels, self.activation = np.random.default_rng(0), np.arange(3), np.tanh


def test_map_keeps_what_is_static_and_what_has_none():
    net = Net()
    steps = ad.tree.map(np.ones_like, net)
    steps.layers[1] = None
    moved = ad.tree.map(lambda x, step: x - step, net, steps)
    assert (moved.rng, moved.activation) == (net.rng, np.tanh) and moved.labels is net.labels
    assert (moved.layers[0].b, moved.layers[1].b, net.layers[0].b) == (-0.5, 2, 0.5)
    assert not moved.layers[0].w.any() and moved.layers[0].sizes == (2, 3)


def test_map_over_containers():
    found = ad.tree.map(np.add, {"b": [1, 2.0], "a": (3.0,)}, {"a": None, "b": [10, 20]})
    assert found == {"b": [11, 22], "a": (3,)} and list(found) == ["b", "a"]
    assert ad.tree.map(np.add, 1.0, 2.0) == 3


@pytest.mark.parametrize("other", [[1.0], [1.0, 2.0, 3.0], {0: 1.0}, Net()])
def test_map_names_a_nesting_that_does_not_fit(other):
    with pytest.raises(ad.AutodiffError, match="argument 3 of tree.map"):
        ad.tree.map(np.add, [1.0, 2.0], other)


def test_ravel_and_its_inverse():
    vector, unravel = ad.tree.ravel({"net": Net(), "steps": 3})
    assert_allclose(vector, [*[1] * 6, 0.5, 1, 2, 2])
    back = unravel(vector := 2 * vector)
    first, second = back["net"].layers
    assert (first.w.dtype, first.w.shape, type(first.b)) == (np.float32, (2, 3), float)
    assert second.w == 2 + 4j and back["steps"] == 3 and not np.shares_memory(first.w, vector)
    with pytest.raises(ad.AutodiffError, match=r"shape \(10,\)"):
        unravel(vector[1:])


def test_the_raveled_gradient_is_the_gradient_by_the_vector():
    loss = lambda net: sum(np.sum(np.abs(layer.w - 1j) ** 2) * layer.b for layer in net.layers)
    vector, unravel = ad.tree.ravel(net := Net())
    expected = ad.numeric_gradient(lambda v: loss(unravel(v)))(vector)
    assert_allclose(ad.tree.ravel(ad.grad(loss)(net))[0], expected, rtol=1e-2)
    assert_allclose(ad.grad(lambda v: loss(unravel(v)))(vector), expected, rtol=1e-2)
