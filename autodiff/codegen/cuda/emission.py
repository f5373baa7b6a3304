"""A kernel as CUDA functions: one for each set of axes that it reduces.

Operands are (slot, offset) pairs into a table of addresses in device memory, so a captured
sequence of launches serves any arrays.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..expressions import Expr, Loops
from ..kernels import Kernel, Product, Store, identity
from .statements import c_type, formula, offset, statements

NAME = "generated"
OPTIONS = ("--fmad=false",)  # so that products and sums round as they do eagerly
THREADS = 256
TILED_PRODUCTS = range(2**12, 2**20)  # multiplications
_BLOCKS = 2048  # enough to fill a large card
_TURNS = 16  # of each thread, at least, before a reduction is divided among blocks
_TILE = 32

FILLED = 64  # addresses per launch of the kernel that fills a table
FILLER = f"""struct Words {{ unsigned long long words[{FILLED}]; }};
extern "C" __global__ void {NAME}(unsigned long long* table, Words given) {{
table[threadIdx.x] = given.words[threadIdx.x];
}}"""


class DeviceFunction(NamedTuple):
    source: str
    grid: tuple[int, int]


class Emitted(NamedTuple):
    functions: list[DeviceFunction]
    partials: dict[Store, tuple[int, int]]


def emit(kernel: Kernel | Product) -> Emitted:
    if isinstance(kernel, Product):
        return Emitted([_product(kernel)], {})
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
        emitted.functions.append(_function(loops, reduced, results, emitted.partials))
    return emitted


def _head(operands: Sequence[np.dtype], numbers: Sequence[np.dtype] = ()) -> list[str]:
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


def _positions(counter: str, extents: dict[int, int]) -> list[str]:
    """Declares the position on each axis, from a flat counter."""
    lines, below = [], math.prod(extents.values())
    width = "unsigned" if below < 2**32 else "unsigned long long"  # 64-bit division is slow
    for axis, n in extents.items():
        below //= n
        lines.append(f"const long long i{axis} = ({width}){counter} / {below}u % {n}u;")
    return lines


def _function(
    loops: Loops,
    reduced: tuple[int, ...],
    results: dict[Store, Expr],
    partials: dict[Store, tuple[int, int]],
) -> DeviceFunction:
    kernel = loops.kernel
    kept = {axis: n for axis, n in loops.extents.items() if axis not in reduced}
    summed = {axis: loops.extents[axis] for axis in reduced}
    outputs, terms = math.prod(kept.values()), math.prod(summed.values())
    # Neighbouring threads take neighbouring entries of the last axis, whichever kind it is.
    is_along_rows = bool(reduced) and reduced[-1] == max(loops.extents)
    most = THREADS if is_along_rows else THREADS // min(32, 1 << (outputs - 1).bit_length())
    team = min(most, 1 << (max(terms // 4, 1) - 1).bit_length())
    teams = THREADS // team
    blocks = -(-outputs // teams)
    chunks = max(1, min(_BLOCKS // blocks, terms // (team * _TURNS)))
    member, own = (f"% {team}", f"/ {team}") if is_along_rows else (f"/ {teams}", f"% {teams}")

    dtypes = {x.attr[0]: x.dtype for x in kernel.code if x.kind == "load"}
    dtypes |= {store.operand: kernel.code[store.instruction].dtype for store in kernel.stores}
    numbers = [x.dtype for x in kernel.code if x.kind == "number"]
    lines = _head([dtypes[i] for i in sorted(dtypes)], numbers)
    lines += [
        f"const int member = threadIdx.x {member};",
        f"const long long k = blockIdx.x * {teams}LL + threadIdx.x {own};",
        *_positions("k", kept),
    ]
    body, names = statements(list(results.values()))
    after = []
    for store, name in zip(results, names):
        axes = [axis for axis in loops.extents if store.strides[axis]]
        place = offset([f"i{axis}" for axis in axes], [store.strides[axis] for axis in axes])
        if store.reduction is None:
            body.append(f"p{store.operand}[{place}] = {name};")
            continue
        if chunks > 1:
            partials[store] = chunks, outputs
            place += f" + blockIdx.y * {outputs}LL"
        reduction = _Reduction(f"a{store.operand}", store.reduction, dtypes[store.operand])
        lines += reduction.start()
        body += reduction.add(name)
        after += reduction.finish(team, 1 if is_along_rows else teams)
        after.append(
            f"if (member == 0 && k < {outputs}) p{store.operand}[{place}] = {reduction.name};"
        )
    first, step = f"blockIdx.y * {team}LL + member", team * chunks
    lines += [f"if (k < {outputs}) for (long long r = {first}; r < {terms}; r += {step}) {{"]
    lines += [*_positions("r", summed), *body, "}", *after, "}"]
    return DeviceFunction("\n".join(lines), (blocks, chunks))


class _Reduction(NamedTuple):
    name: str
    function: str
    dtype: np.dtype

    @property
    def is_compensated(self) -> bool:
        return self.function == "add" and self.dtype.kind == "f"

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


def _product(product: Product) -> DeviceFunction:
    """A plain tiled product, since cuBLAS cannot be captured. Large ones do go to cuBLAS."""
    *stack, m, n = product.shape
    number, axes = c_type(product.dtype), [f"i{axis}" for axis in range(len(stack))]
    tiles = {len(stack): -(-m // _TILE), len(stack) + 1: -(-n // _TILE)}
    extents, each = dict(enumerate(stack)) | tiles, _TILE * _TILE // THREADS
    left = offset([*axes, "(top + y)", "(first + x)"], product.left)
    right = offset([*axes, "(first + y)", "(side + x)"], product.right)
    rows = f"for (int i = 0, y = threadIdx.x / {_TILE}; i < {each}; i++, y += {_TILE // each})"
    lines = [
        *_head([product.dtype] * 3),
        *_positions("blockIdx.x", extents),
        f"const long long top = i{len(stack)} * {_TILE}, side = i{len(stack) + 1} * {_TILE};",
        f"const int x = threadIdx.x % {_TILE};",
        f"__shared__ {number} a[{_TILE}][{_TILE}], b[{_TILE}][{_TILE}];",
        f"{number} sums[{each}] = {{}};",
        f"for (long long first = 0; first < {product.depth}; first += {_TILE}) {{",
        f"{rows} {{",
        f"a[y][x] = top + y < {m} && first + x < {product.depth} ? p0[{left}] : 0;",
        f"b[y][x] = first + y < {product.depth} && side + x < {n} ? p1[{right}] : 0;",
        "}",
        "__syncthreads();",
        f"for (int k = 0; k < {_TILE}; k++) {rows} sums[i] = fma(a[y][k], b[k][x], sums[i]);",
        "__syncthreads();",
        "}",
        f"const long long matrix = blockIdx.x / {math.prod(tiles.values())};",
        f"{rows} if (top + y < {m} && side + x < {n})",
        f"p2[(matrix * {m} + top + y) * {n} + side + x] = sums[i];",
        "}",
    ]
    return DeviceFunction("\n".join(lines), (math.prod(extents.values()), 1))
