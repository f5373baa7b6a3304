"""A scan as a kernel. Neighbouring lines advance together, one in each lane."""

import math

from ..kernels import NativeKernel
from ..values import Scan
from . import arguments
from .ir import Function, Integer, Vector

_CHUNK = 20_000  # entries
_ROWS = 4  # that are far apart and advance together, enough to hide the latency of a step


def source(kernel: NativeKernel, job: Scan) -> tuple[str, int, int]:
    """The source, the number of chunks and the work."""
    code, (*_, result) = Function(), kernel.operands
    dtype, n, work = result.dtype, result.shape[1], math.prod(result.shape)
    across, other = (2, 0) if result.shape[2] > 1 else (0, 2)
    width = min(result.shape[across], 128 // dtype.itemsize if across else _ROWS)
    groups, rest = divmod(result.shape[across], width)
    jobs = result.shape[other] * (groups + bool(rest))
    chunks = arguments.chunk_count(work // _CHUNK, jobs)

    def run(line: Integer, group: Integer, lanes: int) -> None:
        starts = []
        for i, x in enumerate(kernel.operands):
            strides = x.layout.strides
            start = code.advance(arguments.operand(code, i), dtype, line, strides[other])
            start = code.advance(start, dtype, group, width * strides[across])
            starts.append(code.advance(start, dtype, (n - 1) * job.reverse, strides[1]))

        def step(turn: Integer, before: Vector | None) -> Vector:
            *sources, target = (
                (
                    code.advance(start, dtype, turn, x.layout.strides[1] * (-1) ** job.reverse),
                    x.layout.strides[across],
                )
                for start, x in zip(starts, kernel.operands)
            )
            first, *_ = read = [code.load(place, dtype, lanes, stride) for place, stride in sources]
            after = read[-1] if before is None else _next(job, before, first, read[-1])
            code.store(target[0], after, target[1])
            return after

        state = {job: step(0, None)}
        with code.loop(1, n, state) as turn:
            state[job] = step(turn, state[job])

    with code.loop(*arguments.share(code, jobs, chunks)) as number:
        line, group = (code.integer(how, number, groups + bool(rest)) for how in ("udiv", "urem"))
        for lanes, test in ((width, "ult"), (rest, "eq")):
            if lanes:
                with code.when(code.integer(f"icmp {test}", group, groups)):
                    run(line, group, lanes)
    return code.module(arguments.PARAMETERS), chunks, 3 * work


def _next(job: Scan, before: Vector, factor: Vector, term: Vector) -> Vector:
    if job.function == "add":
        return before + term
    return before * factor if job.function == "multiply" else before * factor + term
