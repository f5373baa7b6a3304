"""What one gradient call caches on a model must not hide its parameters from the next."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad


@dataclasses.dataclass
class Model:
    w: np.ndarray
    kept: object = None
    memo: dict = dataclasses.field(default_factory=dict)

    def in_an_attribute(self):
        if self.kept is None:
            self.kept = self.w**2
        return np.sum(self.kept)

    def in_a_dict(self):
        if "parts" not in self.memo:
            self.memo["parts"] = np.sum(self.w**2), False
        return self.memo["parts"][0]

    def overwritten(self):
        self.kept = self.w**2
        return np.sum(self.kept)

    def averaged(self):
        square = self.w**2
        self.kept = square if self.kept is None else 0.9 * self.kept + 0.1 * square
        return np.sum(square)

    def given_once(self):
        if self.kept is None:
            self.kept = ad.stop_gradient(4 * self.w)
        return np.sum(self.kept * self.w) / 2


@pytest.mark.parametrize("jit", [lambda f: f, ad.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("loss", [Model.in_an_attribute, Model.in_a_dict])
def test_a_cache_from_an_earlier_call_is_refused(loss, jit):
    model, gradient = Model(np.array([1.0, 2.0])), jit(ad.grad(loss))
    assert_allclose(gradient(model).w, [2, 4])
    with pytest.raises(ad.AutodiffError, match=r"Model\.(kept|memo).*an earlier call"):
        gradient(model)
    model.kept, model.memo = None, {}
    assert_allclose(gradient(model).w, [2, 4])


@pytest.mark.parametrize("loss", [Model.overwritten, Model.averaged, Model.given_once])
def test_other_stores_into_empty_places_are_repeated(loss):
    model = Model(np.array([1.0, 2.0]))
    for _ in range(3):
        assert_allclose(ad.grad(loss)(model).w, [2, 4])
    assert type(model.kept) is np.ndarray
