"""A kernel as CUDA functions: one for each set of axes that it reduces.

Operands are (slot, offset) pairs into a table of addresses in device memory, so a captured
sequence of launches serves any arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from ..expressions import Expr, Loops
from ..kernels import Kernel, Product, Store, identity
from .functions import NAME, THREADS, DeviceFunction, Emitted, head, positions
from .products import tiled
from .statements import c_type, formula, offset, statements

OPTIONS = ("--fmad=false",)  # so that products and sums round as they do eagerly
_BLOCKS = 2048  # enough to fill a large card
_TURNS = 16  # of each thread, at least, before a reduction is divided among blocks
_WARP = 32
_BUNDLE = 4  # entries of a large map for each thread, whose loads then overlap
_LONG_SUM = 256  # terms in one thread, past which rounding errors are carried along

FILLED = 64  # addresses per launch of the kernel that fills a table
FILLER = f"""struct Words {{ unsigned long long words[{FILLED}]; }};
extern "C" __global__ void {NAME}(unsigned long long* table, Words given) {{
table[threadIdx.x] = given.words[threadIdx.x];
}}"""


def emit(kernel: Kernel | Product) -> Emitted:
    if isinstance(kernel, Product):
        return tiled(kernel)
    loops = Loops(kernel)
    by_axes: dict[tuple[int, ...], dict[Store, Expr]] = {}
    for store, result in zip(kernel.stores, loops.results()):
        reduced = tuple(axis for axis in loops.extents if not store.strides[axis])
        by_axes.setdefault(reduced, {})[store] = result
    if len(by_axes) > 1:  # plain stores ride along with a reduction
        pointwise = by_axes.pop((), {})
        next(iter(by_axes.values())).update(pointwise)
    emitted = Emitted([], {})
    for reduced, results in by_axes.items():
        emitted.functions.append(
            _reduction(loops, reduced, results, emitted.partials)
            if any(store.reduction for store in results)
            else _map(loops, results)
        )
    return emitted


def _head(kernel: Kernel) -> list[str]:
    dtypes = {x.attr[0]: x.dtype for x in kernel.code if x.kind == "load"}
    dtypes |= {store.operand: kernel.code[store.instruction].dtype for store in kernel.stores}
    numbers = [x.dtype for x in kernel.code if x.kind == "number"]
    return head([dtypes[i] for i in sorted(dtypes)], numbers)


def _place(loops: Loops, store: Store) -> str:
    axes = [axis for axis in loops.extents if store.strides[axis]]
    return offset([f"i{axis}" for axis in axes], [store.strides[axis] for axis in axes])


def _map(loops: Loops, results: dict[Store, Expr]) -> DeviceFunction:
    """A thread loads for all of its entries before it stores any."""
    size = math.prod(loops.extents.values())
    bundle = _BUNDLE if size >= _BUNDLE * THREADS * _BLOCKS else 1
    body, names = statements(list(results.values()))
    each = [
        "#pragma unroll",
        f"for (int j = 0; j < {bundle}; j++) {{",
        f"const long long wanted = (blockIdx.x * {bundle}LL + j) * {THREADS} + threadIdx.x;",
        f"const long long k = wanted < {size} ? wanted : {size - 1};",
        *positions("k", loops.extents),
    ]
    lines = _head(loops.kernel)
    lines += [f"{c_type(x.dtype)} y{store.operand}[{bundle}];" for store, x in results.items()]
    lines += [*each, *body]
    lines += [f"y{store.operand}[j] = {name};" for store, name in zip(results, names)]
    lines += ["}", *each, f"if (wanted < {size}) {{"]
    lines += [f"p{x.operand}[{_place(loops, x)}] = y{x.operand}[j];" for x in results]
    return DeviceFunction("\n".join([*lines, "}}}"]), (-(-size // (bundle * THREADS)), 1))


def _team_size(outputs: int, terms: int, is_along_rows: bool) -> int:
    """How many threads of a block share one result."""
    if not is_along_rows:
        most = THREADS // min(_WARP, 1 << (outputs - 1).bit_length())
    else:
        most = _WARP if outputs * _WARP >= THREADS * _BLOCKS else THREADS
    return min(most, 1 << (max(terms // 4, 1) - 1).bit_length())


def _reduction(
    loops: Loops,
    reduced: tuple[int, ...],
    results: dict[Store, Expr],
    partials: dict[Store, tuple[int, int]],
) -> DeviceFunction:
    kept = {axis: n for axis, n in loops.extents.items() if axis not in reduced}
    summed = {axis: loops.extents[axis] for axis in reduced}
    outputs, terms = math.prod(kept.values()), math.prod(summed.values())
    # Neighbouring threads take neighbouring entries of the last axis, whichever kind it is.
    is_along_rows = bool(reduced) and reduced[-1] == max(loops.extents)
    team = _team_size(outputs, terms, is_along_rows)
    teams = THREADS // team
    blocks = -(-outputs // teams)
    chunks = max(1, min(_BLOCKS // blocks, terms // (team * _TURNS)))
    member, own = (f"% {team}", f"/ {team}") if is_along_rows else (f"/ {teams}", f"% {teams}")
    step = team * chunks
    turns = -(-terms // step)

    lines = [
        *_head(loops.kernel),
        f"const int member = threadIdx.x {member};",
        f"const long long k = blockIdx.x * {teams}LL + threadIdx.x {own};",
        *positions("k", kept),
    ]
    body, names = statements(list(results.values()))
    after = []
    for (store, result), name in zip(results.items(), names):
        place = _place(loops, store)
        if store.reduction is None:
            body.append(f"p{store.operand}[{place}] = {name};")
            continue
        if chunks > 1:
            partials[store] = chunks, outputs
            place += f" + blockIdx.y * {outputs}LL"
        is_long_sum = store.reduction == "add" and result.dtype.kind == "f" and turns > _LONG_SUM
        total = _Total(f"a{store.operand}", store.reduction, result.dtype, is_long_sum)
        lines += total.start()
        body += total.add(name)
        after += total.finish(team, 1 if is_along_rows else teams)
        after.append(f"if (member == 0 && k < {outputs}) p{store.operand}[{place}] = {total.name};")
    lines += [
        f"if (k < {outputs})",
        f"#pragma unroll {_BUNDLE}",
        f"for (long long r = blockIdx.y * {team}LL + member; r < {terms}; r += {step}) {{",
    ]
    lines += [*positions("r", summed), *body, "}", *after, "}"]
    return DeviceFunction("\n".join(lines), (blocks, chunks))


class _Total(NamedTuple):
    name: str
    function: str
    dtype: np.dtype
    is_compensated: bool

    def start(self) -> list[str]:
        empty = identity(self.function, self.dtype)
        if math.isinf(empty):
            text = f"{'-' * (empty < 0)}__int_as_float(0x7f800000)"
        else:
            text = f"{int(empty) % 2**64:#x}ULL"  # the lowest integer has no decimal literal
        return [f"{c_type(self.dtype)} {self.name} = {text}, {self.name}_error = 0;"]

    def add(self, term: str) -> list[str]:
        a = self.name
        if not self.is_compensated:
            return [f"{a} = {formula(self.function, (a, term), self.dtype)};"]
        return [
            f"{{ const {c_type(self.dtype)} sum = {a} + {term}, taken = sum - {a};",
            f"{a}_error += ({a} - (sum - taken)) + ({term} - taken); {a} = sum; }}",
        ]

    def finish(self, team: int, distance: int) -> list[str]:
        """Leaves the team's result with its first member."""
        a = self.name
        lines = [f"if ({a}_error == {a}_error) {a} += {a}_error;"] * self.is_compensated
        if team == 1:
            return lines
        own, other = f"{a}_all[threadIdx.x]", f"{a}_all[threadIdx.x + half * {distance}]"
        return [
            *lines,
            f"__shared__ {c_type(self.dtype)} {a}_all[{THREADS}];",
            f"{own} = {a};",
            f"for (int half = {team // 2}; half; half /= 2) {{",
            "__syncthreads();",
            f"if (member < half) {own} = {a} = {formula(self.function, (a, other), self.dtype)};",
            "}",
        ]
