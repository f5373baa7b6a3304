"""Every sample on device arrays against NumPy: on the strict array, and on CuPy given a GPU."""

import importlib

import numpy as np
import optree
import pytest
import samples
import strictarray
from test_samples import assert_close, noise, roundoff

import autodiff as ad

# The shape, the dtype or the method depends on the numbers, so these wait for the device.
WAITING = {"Eig", "Pinv", "Cofactors", "np.linalg.lstsq", "np.polyfit", "np.histogram"}
WAITING |= {"np.unique", "np.union1d", "np.bincount", "np.multiply.at"}
# These check their arguments, since a bad one would give a finite wrong number.
WAITING |= {"np.choose", "np.geomspace", "np.average", "np.cov", "np.quantile"}
# Signs and phases of the vectors are the solver's choice, and cuSOLVER's is not LAPACK's.
WITH_VECTORS = {"Eigh", "Svd", "np.linalg.svd"}


def without_phases(sample):
    f = lambda *args: optree.tree_map(lambda x: np.abs(x) ** 2, sample.function(*args))
    return samples.Sample(f, *sample.args)


CASES = [
    pytest.param(
        without_phases(sample) if key in WITH_VECTORS else sample,
        sample.branches or key in WAITING,
        id=f"{key}-{i}",
    )
    for key, family in samples.table().items()
    for i, sample in enumerate(family)
    if not sample.host_only and key != "Spacing"  # CuPy has no spacing
]


def both_modes(f, args, direction, weights):
    value, pullback = ad.vjp(f, *args)
    return value, pullback(weights), ad.jvp(f, args, direction)[1]


@pytest.mark.parametrize("library", ["strictarray", pytest.param("cupy", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("sample", "may_wait"), CASES)
def test_value_and_derivatives(sample, may_wait, library):
    xp, value = importlib.import_module(library), ad.vjp(sample.function, *sample.args)[0]
    given = sample.args, noise(sample.args, 1), noise(value, 2)
    want = both_modes(sample.function, *given)
    strictarray.cuda.waits.clear()
    got = both_modes(sample.function, *optree.tree_map(xp.asarray, given))
    assert may_wait or not strictarray.cuda.waits
    assert all(isinstance(g, xp.ndarray) for g in optree.tree_leaves(got[1]))
    assert_close(optree.tree_map(xp.asnumpy, got), want, roundoff(given) ** 0.5)
