"""`sum_over` on a real cluster of two worker processes on loopback."""

import os
import sys
from concurrent.futures import CancelledError

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.distributed import cluster, sum_over, worker

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

rng = np.random.default_rng(0)
SHARDS = [(rng.normal(size=(n, 3)), rng.normal(size=n)) for n in (20, 20, 7, 20)]
X, Y = map(np.concatenate, zip(*SHARDS))
W = rng.normal(size=3)


def squares(w, shard):
    x, y = shard
    return np.sum((x @ w - y) ** 2)


@pytest.fixture(scope="module")
def client():
    # Workers cannot import this file, so its functions travel by value.
    pytest.importorskip("cloudpickle").register_pickle_by_value(sys.modules[__name__])
    local = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    )
    with local, distributed.Client(local) as client:
        yield client


@pytest.fixture(scope="module")
def total(client):
    return sum_over(squares, SHARDS, client)


def test_value_and_gradient_equal_the_closed_form(total):
    value, gradient = ad.value_and_grad(total)(W)
    assert_allclose([total(W), value], np.sum((X @ W - Y) ** 2))
    assert_allclose(gradient, 2 * X.T @ (X @ W - Y))


def test_composes_with_local_code_and_every_transform(total):
    slope = 2 * X.T @ (X @ W - Y)
    assert_allclose(ad.grad(lambda w: np.log(total(w / 2)))(2 * W), slope / total(W) / 2)
    assert_allclose(ad.jvp(total, (W,), (W,))[1], slope @ W)
    assert_allclose(ad.hessian(total)(W), 2 * X.T @ X)
    assert_allclose(ad.grad(lambda w: ad.grad(total)(w) @ W)(W), 2 * X.T @ X @ W)
    assert_allclose(ad.vmap(ad.grad(total))(np.stack([W, 0 * W])), [slope, -2 * X.T @ Y])
    compiled = ad.jit(ad.grad(total))
    with pytest.warns(ad.JitWarning):  # the workers compile, and the client need not
        for w in (W, 2 * W, 3 * W):
            assert_allclose(compiled(w), 2 * X.T @ (X @ w - Y))


def test_nested_parameters_keep_their_dtypes(client):
    def loss(params, x):
        return np.sum(np.abs(x @ params["w"] * params["z"] + params["b"]) ** 2)

    params = {"w": W.astype(np.float32), "b": 0.5, "z": np.array([1 + 2j])}
    found = ad.grad(sum_over(loss, [x for x, _ in SHARDS], client))(params)
    for name, wanted in ad.grad(loss)(params, X).items():
        assert_allclose(found[name], wanted, rtol=1e-5)
        assert found[name].dtype == wanted.dtype


def test_complex_second_derivative(client):
    loss = lambda z, x: np.abs(z * z * x + 1j) ** 2
    second = lambda f: ad.grad(lambda z: np.real((2 + 1j) * ad.grad(f)(z)))(1 + 2j)
    wanted = second(lambda z: loss(z, 1.0) + loss(z, 3.0))
    assert_allclose(second(sum_over(loss, [1.0, 3.0], client)), wanted)


def test_shards_may_be_futures_or_delayed(client):
    x, y = SHARDS[2]
    shards = [
        client.submit(lambda: SHARDS[0]),
        dask.delayed(lambda: SHARDS[1])(),
        (client.submit(lambda: x, pure=False), dask.delayed(y)),
        SHARDS[3],
    ]
    assert_allclose(sum_over(squares, shards, client)(W), squares(W, (X, Y)))


def test_a_generator_of_shards_may_reuse_its_buffer(client):
    def blocks():
        block = np.empty(3)
        for i in range(4):
            block[:] = i
            yield {"x": block}

    assert sum_over(lambda w, shard: w * np.sum(shard["x"]), blocks(), client)(1.0) == 18


def test_a_traced_shard_and_a_missing_client_are_refused(client):
    with pytest.raises(ad.AutodiffError, match="A shard holds a traced value"):
        ad.grad(lambda a: sum_over(squares, [(a * X, Y)], client)(W))(1.0)
    with pytest.raises(ad.AutodiffError, match="needs a Dask client"):
        sum_over(squares, SHARDS, client.cluster)


def test_a_call_moves_no_data_and_compiles_nothing(client):
    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    def preparations():
        return worker._compiled.cache_info().misses

    shards = [np.full(100_000, float(i)) for i in range(6)]
    gradient = ad.grad(sum_over(lambda w, x: np.sum(np.sin(w * x)), shards, client))
    gradient(1.0)
    before, prepared = sum(client.run(received).values()), client.run(preparations)
    for w in range(5):
        assert_allclose(gradient(float(w)), sum(np.sum(x * np.cos(w * x)) for x in shards))
    assert sum(client.run(received).values()) - before < shards[0].nbytes
    assert client.run(preparations) == prepared


def test_every_worker_gets_its_share(client):
    pids = list(client.run(os.getpid).values())
    first = next(iter(client.nthreads()))
    shards = [client.submit(float, i, workers=[first]) for i in range(4)]
    assert sum_over(lambda w, _: w * os.getpid(), shards, client)(1.0) == 2 * sum(pids)


def test_many_partial_sums_are_added_in_a_tree(client, total, monkeypatch):
    address = next(iter(client.nthreads()))
    tasks = lambda self: [(address, [shard]) for shard in 5 * self._shards]
    monkeypatch.setattr(cluster.Cluster, "_assignments", tasks)
    assert_allclose(total(W), 5 * squares(W, (X, Y)))


def test_a_captured_value_is_not_stale(client):
    scale = np.array([1.0])
    gradient = ad.grad(sum_over(lambda w, x: np.sum(scale * w * x), [1.0, 2.0], client))
    assert gradient(1.0) == 3
    scale[0] = 10
    assert gradient(1.0) == 30


def test_a_workers_exception_reaches_the_caller(client, total):
    def loss(w, shard):
        if len(shard[0]) == 7:
            raise ZeroDivisionError("a short shard")
        return squares(w, shard)

    with pytest.raises(ZeroDivisionError, match="a short shard"):
        ad.grad(sum_over(loss, SHARDS, client))(W)
    with pytest.raises(ad.AutodiffError, match=r"needs a scalar.*\n.*test_distributed.py"):
        ad.grad(lambda w: np.sum(sum_over(lambda w, x: w * x, [1.0], client)(w)))(W)
    assert_allclose(total(W), squares(W, (X, Y)))


def test_an_override_that_the_workers_lack_is_refused(total, monkeypatch):
    monkeypatch.setitem(ad.default_registry.user_rules, "Pow", lambda op, g: (g, None))
    with pytest.raises(ad.AutodiffError, match="overrides the gradient of .*Pow"):
        ad.grad(total)(W)


def test_shards_must_be_a_list_of_parts(client):
    with pytest.raises(ad.AutodiffError, match="no shards"):
        sum_over(squares, [], client)
    x = pytest.importorskip("dask.array").from_array(X, chunks=(30, 3))
    with pytest.raises(ad.AutodiffError, match="to_delayed"):
        sum_over(squares, x, client)
    total = sum_over(lambda w, x: np.sum(x @ w), x.to_delayed().ravel(), client)
    assert_allclose(ad.grad(total)(W), X.sum(axis=0))


def test_scattered_data_that_dies_with_its_worker_raises(client):
    victim = next(iter(client.nthreads()))
    total = sum_over(squares, [client.scatter(SHARDS[:1], workers=[victim])[0]], client)
    client.restart_workers([victim])
    with pytest.raises(CancelledError):
        total(W)


def test_survives_a_worker_killed_during_a_call(client, tmp_path):
    fuse = tmp_path / "fuse"

    def loss(w, shard):
        if len(shard[0]) == 7 and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return squares(w, shard)

    gradient = ad.grad(sum_over(loss, SHARDS, client))
    fuse.touch()
    assert_allclose(gradient(W), 2 * X.T @ (X @ W - Y))
    assert not fuse.exists()
    assert_allclose(gradient(2 * W), 2 * X.T @ (2 * X @ W - Y))
