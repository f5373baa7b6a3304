"""A refusal that is caught comes back when the derivative is asked for."""

import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad

X = np.array([1.0, 2.0])


def penalised(x):
    try:
        return np.frombuffer(x.tobytes()).sum()
    except Exception:
        return 1e10


def suppressed(x):
    y = np.sum(x)
    with contextlib.suppress(TypeError):
        y = y + pickle.loads(pickle.dumps(x))[0]
    return y


def hidden_by_numpy(x, outside=np.zeros(2)):  # noqa: B008
    try:
        outside.view().flat[0] = x[0]
    except ValueError:
        return np.sum(x)
    return np.sum(outside)


def in_a_worker(x):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: np.unpackbits(x))
    return np.sum(x)


@pytest.mark.parametrize("f", [penalised, suppressed, hidden_by_numpy, in_a_worker])
@pytest.mark.parametrize(
    "transform",
    [ad.grad, ad.hessian, lambda f: ad.jacobian(f, mode="forward"), lambda f: ad.jit(ad.grad(f))],
)
def test_it_is_raised_again(f, transform):
    with pytest.raises(ad.AutodiffError, match="(?s)was caught.*test_refusals.py"):
        transform(f)(X)


def test_vmap_remembers_too():
    def f(x):
        try:
            return x if x > 0 else -x
        except TypeError:
            return 0.0

    with pytest.raises(ad.AutodiffError, match="was caught"):
        ad.vmap(f)(X)


def test_a_librarys_probe_passes():
    library = {}
    source = """
def doubled(x):
    try:
        return 2 * x.tobytes().count(b"")
    except TypeError:
        return 2 * x
"""
    exec(compile(source, "/lib/site-packages/library.py", "exec"), library)
    assert ad.grad(library["doubled"])(1.0) == 2


def test_the_next_call_starts_clean():
    with pytest.raises(ad.AutodiffError):
        ad.grad(penalised)(X)
    assert ad.grad(np.sum)(X).tolist() == [1, 1]
