"""What all generated CUDA functions share: their parameters, and how a thread finds its place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels import Store
from .statements import c_type

NAME = "generated"
THREADS = 256


class DeviceFunction(NamedTuple):
    source: str
    grid: tuple[int, int]


class Emitted(NamedTuple):
    functions: list[DeviceFunction]
    partials: dict[Store, tuple[int, int]]


def head(operands: Sequence[np.dtype], numbers: Sequence[np.dtype] = ()) -> list[str]:
    parameters = ["char* const* slots"]
    parameters += [f"long long s{i}, long long o{i}" for i in range(len(operands))]
    parameters += [f"{c_type(dtype)} n{i}" for i, dtype in enumerate(numbers)]
    return [
        f'extern "C" __global__ void {NAME}({", ".join(parameters)}) {{',
        *(
            f"{c_type(dtype)}* __restrict__ p{i} = ({c_type(dtype)}*)(slots[s{i}] + o{i});"
            for i, dtype in enumerate(operands)
        ),
    ]


def positions(counter: str, extents: dict[int, int]) -> list[str]:
    """Declares the position on each axis, from a flat counter."""
    lines: list[str] = []
    below = math.prod(extents.values())
    width = "unsigned" if below < 2**32 else "unsigned long long"  # 64-bit division is slow
    for axis, n in extents.items():
        below //= n
        wrapped = f" % {n}u" if lines else ""
        lines.append(f"const long long i{axis} = ({width}){counter} / {below}u{wrapped};")
    return lines
