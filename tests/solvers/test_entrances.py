"""A solver is noticed however it is called: from a container, in another thread, or under vmap."""

import functools
import inspect
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")
optimize = pytest.importorskip("scipy.optimize")
linalg = pytest.importorskip("scipy.sparse.linalg")

# Each gives a at a = 2. Its steps have no derivative, since it starts there or only compares.
CALLS = {
    optimize.newton: lambda s, a: s(lambda x: x - a, 2.0, lambda x: 1.0),
    optimize.fixed_point: lambda s, a: s(lambda x: (x + a) / 2, 2.0),
    optimize.fsolve: lambda s, a: s(lambda x: x - a, 2.0)[0],
    optimize.golden: lambda s, a: s(lambda x: (x - a) ** 2),
    optimize.least_squares: lambda s, a: s(lambda x: x - a, [2.0]).x[0],
    optimize.minimize: lambda s, a: s(lambda x: (x[0] - a) ** 2, [2.0], method="Nelder-Mead").x[0],
    linalg.cg: lambda s, a: s(np.eye(2), a * np.ones(2), x0=np.full(2, 2.0))[0][0],
}
each_solver = pytest.mark.parametrize("solver", CALLS, ids=lambda f: f.__name__)


@each_solver
def test_out_of_a_container(solver):
    code, table = solver.__code__, {"solver": functools.partial(solver)}
    f = lambda a: CALLS[solver](table["solver"], a)
    compiled = ad.jit(ad.grad(f))
    assert_allclose([ad.grad(f)(2.0), compiled(2.0), compiled(2.0)], 1, 1e-6)
    assert solver.__code__ is code and next(iter(inspect.signature(solver).parameters)) != "args"


@pytest.mark.parametrize(
    ("routine", "start"), [(optimize.brute, [(0, 3)]), (optimize.broyden1, [2])]
)
def test_refused_as_a_default_argument(routine, start):
    def f(a, search=routine):
        return search(lambda x: (x[0] - a) ** 2, start)[0]

    with pytest.raises(ad.AutodiffError, match="cannot be differentiated"):
        ad.grad(f)(2.0)


@pytest.mark.filterwarnings("ignore:jit runs")
@each_solver
def test_in_a_pool(solver):
    def f(a):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda k: k * CALLS[solver](solver, a), [1, 2, 3]))

    compiled = ad.jit(ad.grad(f))
    assert_allclose([ad.grad(f)(2.0), compiled(2.0), compiled(2.0)], 6, 1e-6)


def test_tasks_keep_their_threads_if_they_are_plain_or_may_wait():
    def f(a):
        inbox = queue.Queue()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(threading.get_ident).result() != threading.get_ident()
            root = pool.submit(optimize.brentq, lambda x: x - 3, 0, 9).result()
            waiting = pool.submit(lambda: a * inbox.get(timeout=5))
            inbox.put(root)
            return waiting.result()

    assert ad.grad(f)(2.0) == pytest.approx(3)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: optimize.newton(lambda x: x - a, 2.0),
        lambda a: integrate.quad(lambda x: 1.0 * (x < a), 0, 3)[0],
        ad.implicit_root(lambda x, a: x - a, lambda a: a),
    ],
)
def test_in_a_thread_of_its_own(call):
    def work(a):
        with pytest.raises(ad.AutodiffError, match="thread"):
            call(a)

    def f(a):
        thread = threading.Thread(target=work, args=(a,))
        thread.start()
        thread.join()
        return a

    with pytest.raises(ad.AutodiffError, match="thread"):
        ad.grad(f)(2.0)


MAPPED = {
    "root": (
        lambda w, a: optimize.brentq(lambda x: x**3 - w * a, 0, 9),
        lambda w, a: np.cbrt(w * a),
    ),
    "integral": (lambda w, a: integrate.quad(lambda x: w * x, 0, a)[0], lambda w, a: w * a**2 / 2),
    "ode": (
        lambda w, a: integrate.odeint(lambda y, t: -a * y if a > 0 else y, w, [0, 1])[-1, 0],
        lambda w, a: w * np.exp(-a),
    ),
}


@pytest.mark.parametrize(("f", "exact"), MAPPED.values(), ids=MAPPED)
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: ad.vmap(f, (None, 0)),
        lambda f: ad.vmap(ad.grad(f), (None, 0)),
        lambda f: ad.jacobian(ad.vmap(f, (None, 0)), 1),
        lambda f: lambda w, a: ad.vmap(ad.vmap(f, (None, 0)), (0, None))(w * a, a),
        lambda f: ad.jit(ad.grad(lambda w, a: np.sum(ad.vmap(f, (None, 0))(w, a)))),
    ],
)
def test_under_vmap(f, exact, transform):
    found = transform(f)
    for a in np.array([[1.0, 2.0], [1.5, 0.5], [0.7, 0.9]]):
        assert_allclose(found(0.8, a), transform(exact)(0.8, a), 1e-5, 1e-8)


def test_shared_results_under_vmap():
    f = lambda a: {"root": optimize.brentq(lambda x: x - a, 0, 9), "unit": 1.0}
    found = ad.vmap(f, out_axes={"root": 0, "unit": None})(np.array([1.0, 2.0]))
    assert_allclose([*found["root"], found["unit"]], [1, 2, 1])
    with pytest.raises(ad.AutodiffError, match="differs"):
        ad.vmap(f, out_axes=None)(np.array([1.0, 2.0]))
