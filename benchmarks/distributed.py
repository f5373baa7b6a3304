"""The speed-up of `sum_over` from 1 to 2 single-threaded workers, on a compute-bound loss.

Run: python -m benchmarks.distributed
"""

import os
import statistics
import time

import numpy as np
from distributed import Client, LocalCluster

import autodiff as ad
from autodiff.distributed import sum_over

SHARDS, ROWS, WIDTH, DEPTH = 32, 2048, 256, 6
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def loss(weights, x):
    for w in weights:
        x = np.tanh(x @ w)
    return np.sum(x * x)


def median_seconds(f, *args):
    times = []
    for _ in range(12):
        start = time.perf_counter()
        f(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])  # the first calls compile


def in_one_process(weights, shards):
    step = ad.jit(ad.value_and_grad(loss))
    return median_seconds(lambda: [step(weights, x) for x in shards])


def main():
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)) for _ in range(DEPTH)]
    shards = [rng.normal(size=(ROWS, WIDTH)) for _ in range(SHARDS)]
    os.environ.update(ONE_THREAD)  # for the workers
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", **loopback)
    with cluster, Client(cluster) as client:
        parts = [client.submit(np.asarray, x, pure=False) for x in shards]
        alone = client.submit(in_one_process, weights, parts).result()
        print(f"one process, no Dask  {alone * 1e3:7.1f} ms")
        step = ad.value_and_grad(sum_over(loss, parts, client))
        one = median_seconds(step, weights)
        print(f"1 worker              {one * 1e3:7.1f} ms")
        cluster.scale(2)
        client.wait_for_workers(2)
        two = median_seconds(step, weights)
        print(f"2 workers             {two * 1e3:7.1f} ms")
        print(f"speed-up: {one / two:.2f} over 1 worker, {alone / two:.2f} over one process")
        empty = ad.grad(sum_over(lambda w, x: w * x, [1.0] * SHARDS, client))
        print(f"a call with no work   {median_seconds(empty, 1.0) * 1e3:7.1f} ms")


if __name__ == "__main__":
    main()
