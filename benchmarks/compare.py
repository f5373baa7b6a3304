"""Value and gradient of the ten models, beside the peers. Run: python -m benchmarks.compare."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np

from .engines import ENGINES
from .measuring import ROUNDS, measure
from .workloads import WORKLOADS

OURS = ("eager", "jit")
SMALL_ARRAYS = ("oscillators", "logistic", "lstm")


def has_loop(workload):
    return "repeat" in workload.__code__.co_cellvars


def measure_all(workload, gpu, rounds):
    # torch.compile unrolls a Python loop, and takes minutes over it.
    skipped = ["autograd"] * gpu + ["torch.compile"] * has_loop(workload)
    row = measure([name for name in ENGINES if name not in skipped], workload, gpu, rounds)
    for name, measured in row.items():
        for got, want in zip(measured.results, row["eager"].results, strict=True):
            tolerance = np.finfo(want.dtype).eps ** 0.5 * np.max(np.abs(want))
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=name)
    return row


def speedup(row, ours, peers):
    return min(row[peer].seconds for peer in peers if peer in row) / row[ours].seconds


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def print_mean(title, ratios):
    if ratios:
        print(f"- {title}: {statistics.geometric_mean(ratios):.2f} (lowest {min(ratios):.2f})")


def import_time():
    script = (
        "import numpy, time; start = time.perf_counter();"
        "import autodiff; print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:  # with bytecode cached, as pip leaves it
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        command = [sys.executable, "-c", script]
        return min(float(subprocess.check_output(command, env=env)) for _ in range(8))


def copy_bandwidth():
    """Of the device, in bytes read and written per second."""
    import cupy
    from cupyx.profiler import benchmark

    source, target = cupy.ones(50_000_000), cupy.empty(50_000_000)
    seconds = np.median(benchmark(cupy.copyto, (target, source), n_repeat=20).gpu_times)
    return 2 * source.nbytes / seconds


def draw(ratios, path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    bars = axes.barh(list(ratios), list(ratios.values()))
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel("time of the fastest peer / time under jit")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def report(table, gpu):
    sized = () if gpu else (*OURS, "PyTorch")  # the figures are of host memory
    print_head("model", "first call, s", *(f"{name}, MB" for name in sized))
    for name, row in table.items():
        sizes = (f"{row[engine].peak_bytes / 1e6:.1f}" for engine in sized)
        print_row(name, f"{row['jit'].first_call:.2f}", *sizes)
    print("\nSpeed-ups, as geometric means:\n")
    rows, small = table.values(), [table[name] for name in SMALL_ARRAYS if name in table]
    print_mean("jit over the best peer", [best_ratio(row) for row in rows])
    if gpu:
        print_mean("eager over PyTorch", [speedup(row, "eager", ["PyTorch"]) for row in rows])
    else:
        print_mean("eager over autograd", [speedup(row, "eager", ["autograd"]) for row in rows])
        ratios = [speedup(row, "eager", ["PyTorch"]) for row in small]
        print_mean(f"eager over PyTorch on {', '.join(SMALL_ARRAYS)}", ratios)
    if gpu and "rosenbrock" in table:
        run = table["rosenbrock"]["jit"]
        share = 2 * run.results[1].nbytes / run.seconds / copy_bandwidth()
        print(f"\nrosenbrock moves its minimum bytes at {share:.0%} of the copy bandwidth.")
    print(f"\n`import autodiff` adds {import_time():.3f} s to NumPy's import.")


def best_ratio(row):
    return speedup(row, "jit", [name for name in ENGINES if name not in OURS])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--gpu", action="store_true", help="the big sizes, on the device")
    parser.add_argument("--chart", help="where to save a picture of the ratios")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="turns of each engine")
    options = parser.parse_args()
    table = {}
    print_head("model, ms", *ENGINES, "best peer / jit")
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update(CUPY_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")  # for honest first calls
        for name in options.models:
            row = table[name] = measure_all(WORKLOADS[name], options.gpu, options.rounds)
            times = (f"{row[e].seconds * 1e3:.3g}" if e in row else "" for e in ENGINES)
            print_row(name, *times, f"{best_ratio(row):.2f}")
        report(table, options.gpu)
    if options.chart:
        draw({name: best_ratio(row) for name, row in table.items()}, options.chart)


if __name__ == "__main__":
    main()
