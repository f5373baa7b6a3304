"""Each program at two sizes, eager and compiled, beside JAX. The worst come first."""

import argparse
import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from ..compare import print_head, print_mean, print_row
from .engines import ENGINES, programs
from .measuring import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of programs, or `tuned` or `aside`")
    names, spawn = parser.parse_args().names, multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        processes = {e: stack.enter_context(ProcessPoolExecutor(1, spawn)) for e in ENGINES}
        for module in ("tuned", "aside"):
            table = {
                (name, program.transform, str(n)): measure(processes, module, name, n)
                for name, program in programs(module).items()
                for n in program.sizes
                if not names or module in names or name in names
            }
            ratios = {case: row["JAX"] / row["jit"] for case, row in table.items()}
            if table:
                print_head(module, "transform", "size", *(f"{e}, ms" for e in ENGINES), "JAX / jit")
            for case in sorted(table, key=ratios.get):
                times = (f"{seconds * 1e3:.3g}" for seconds in table[case].values())
                print_row(*case, *times, f"{ratios[case]:.2f}")
            print()
            print_mean(f"{module}, jit over JAX", list(ratios.values()))


if __name__ == "__main__":
    main()
