import builtins
import functools
import pickle
import subprocess
import sys
import textwrap
import threading
from types import ModuleType

import numpy as np
import pytest
from numpy import zeros

import autodiff as ad
from autodiff.frontend import standins

X = np.array([1.0, 2.0])
REAL_ZEROS = [np.zeros]
SQUARES = """
from numpy import asarray, zeros
TABLE = zeros(2)
def squares(x):
    x, out = asarray(x), zeros(2)
    out[:] = x * x
    return out.sum()
"""


def run(script):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_every_name_is_restored_even_after_an_error():
    with pytest.raises(KeyError), ad.Tape():
        assert zeros is not REAL_ZEROS[0] and standins.original(zeros) is REAL_ZEROS[0]
        raise KeyError
    assert zeros is np.zeros is REAL_ZEROS[0]
    assert type(np) is ModuleType


def test_other_threads_get_plain_arrays():
    made = []
    thread = threading.Thread(target=lambda: made.extend([np.zeros(2), zeros(2), np.zeros]))
    with ad.Tape():
        thread.start()
        thread.join()
    assert type(made[0]) is type(made[1]) is np.ndarray and made[2] is REAL_ZEROS[0]


def test_a_thread_that_finishes_leaves_the_others_served():
    def f(x):
        thread = threading.Thread(target=ad.grad(np.sin), args=(1.0,))
        thread.start()
        thread.join()
        return np.array([x, x * x]).sum()

    assert ad.grad(f)(2.0) == 5


def test_the_switch():
    with ad.standing_in(False), ad.Tape():
        assert type(np.zeros(2)) is np.ndarray and type(np) is ModuleType
    with ad.Tape():
        with ad.standing_in(False):
            assert type(zeros(2)) is np.ndarray
        assert builtins.type(zeros(2)) is not np.ndarray


def test_a_kept_stand_in_acts_as_the_original():
    with ad.Tape():
        kept = np.zeros
    assert type(kept(2)) is np.ndarray and kept == np.zeros
    assert pickle.loads(pickle.dumps(kept)) is np.zeros


def test_globals_that_belong_to_no_module():
    for _ in range(2):
        namespace = {}
        exec(SQUARES, namespace)
        assert ad.grad(namespace["squares"])(X).tolist() == [2, 4]
        assert namespace["zeros"] is np.zeros


def test_names_imported_inside_a_function():
    def make():
        from numpy import array

        pair = lambda x: array([x, x * x])
        return lambda x: pair(x).sum(), lambda: array

    from numpy import asarray

    f, held = make()
    with ad.Tape() as tape:
        x = tape.watch(2.0)
        y = asarray([x, x]).sum()
    assert tape.gradient(y, x) == 2 and ad.grad(f)(2.0) == 5
    assert ad.jacobian(functools.partial(np.full, 2))(1.0).tolist() == [1, 1]
    assert held() is np.array and asarray is np.asarray


def test_a_name_given_another_value_during_the_trace_keeps_it():
    namespace = {}
    exec(SQUARES, namespace)
    with ad.Tape():
        namespace["zeros"] = 5
    assert namespace["zeros"] == 5 and namespace["asarray"] is np.asarray


@pytest.mark.parametrize("folder", ["project", "site-packages"])
def test_a_module_first_imported_during_the_trace(folder, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "late.py").write_text(SQUARES)
    monkeypatch.syspath_prepend(tmp_path / folder)

    def f(x):
        import late

        is_plain = type(late.squares(X)) is np.float64
        return late.squares(x) * is_plain

    assert ad.grad(f)(X).tolist() == [2, 4]
    late = sys.modules.pop("late")
    assert type(late.TABLE) is np.ndarray and late.zeros is np.zeros


def test_a_module_imported_before_the_engine():
    run(
        SQUARES
        + "import autodiff as ad, sys\n"
        + "assert ad.grad(squares)([1.0, 2.0]) == [2, 4] and 'scipy' not in sys.modules"
    )


def test_compiled_code_gets_the_real_constructors():
    draw = lambda: np.random.default_rng(0).normal(np.zeros(2), np.ones(2))
    np.testing.assert_array_equal(ad.grad(lambda x: x @ draw())(X), draw())


def test_libraries_first_used_inside_a_trace_work_there_and_afterwards():
    for name in ("scipy", "pandas", "sklearn", "matplotlib", "numba"):
        pytest.importorskip(name)
    run("""
        import numpy as np, autodiff as ad
        from numpy import zeros

        def fill(a):
            out = zeros(len(a)) + np.ones(len(a))
            out[:] += a
            return out

        def numbers():
            import io, numba, pandas, scipy.integrate, scipy.interpolate, scipy.optimize
            import scipy.sparse, scipy.spatial, sklearn.linear_model
            from matplotlib.figure import Figure

            t, grid = np.linspace(0, 1, 6), np.arange(12.0).reshape(6, 2) ** 2
            figure = Figure(figsize=(1, 1))
            axes = figure.subplots()
            axes.plot(t, t * t), axes.imshow(grid), axes.scatter(t, t, c=t), axes.hist(t)
            figure.savefig(io.BytesIO(), format="raw")
            table = pandas.DataFrame({"t": t, "group": [0, 1] * 3})
            return [
                table.groupby("group").t.mean().iloc[1],
                pandas.DataFrame(grid).rolling(2).mean().iloc[3, 1] + pandas.Series(t).std(),
                sklearn.linear_model.LinearRegression().fit(grid, t).predict(grid)[2],
                scipy.optimize.minimize(lambda v: np.sum((v - np.ones(2)) ** 2), np.zeros(2)).x[0],
                scipy.integrate.solve_ivp(lambda _, y: np.array([-y[0]]), (0, 1), t[1:2]).y[0, -1],
                scipy.integrate.odeint(lambda y, _: np.array([-y[0]]), np.ones(1), t)[-1, 0],
                scipy.interpolate.interp1d(t, t * t)(0.3),
                scipy.sparse.csr_matrix(grid).sum() + scipy.sparse.diags(t).sum(),
                scipy.spatial.KDTree(grid).query(np.ones(2))[0],
                numba.njit(fill)(t)[3],
            ]

        inside = ad.grad(lambda x: x @ np.array(numbers()))(np.ones(10))
        np.testing.assert_allclose(inside, numbers(), rtol=1e-12)
    """)
