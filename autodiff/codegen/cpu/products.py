"""Matrix products for any strides, on the kernels' own threads, so that none fights a BLAS thread.

The result is cut into blocks of rows and panels of columns. A tile of a panel stays in registers
while a row of the right factor and a column of the left one stream past.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from ..kernels import Product
from . import arguments
from .ir import Function, Integer, Vector
from .machine import processor

_ROWS = 6  # of a tile
_TILES = 48  # per block, at most
_DEPTH = 256  # rows of the right factor in one pass, which stay in the nearest caches
_STRIP = 8  # strided columns that are packed together; more would evict each other from the cache
_LINE = 64  # bytes
_CACHED = 2**19  # bytes of the left factor and the result, past which they are fetched ahead
_CHUNK = 20_000  # vector multiplications
Sums = dict[tuple[int, int], Vector]
Columns = Iterator[tuple[Integer, list[str]]]  # a depth, and where a tile's factors are there


class Tiling:
    def __init__(self, product: Product) -> None:
        self.product, self.code = product, Function()
        *self.stack, self.m, self.n = product.shape
        self.lanes = lanes = processor().vector_bytes // product.dtype.itemsize
        self.columns = lanes * processor().registers // 8
        self.panels = -(-self.n // self.columns)
        self.work = work = math.prod(product.shape) * product.depth // lanes
        most = max(1, min(arguments.MOST_CHUNKS, work // _CHUNK))
        tiles, others = -(-self.m // _ROWS), math.prod(self.stack) * self.panels
        blocks = max(-(-tiles // _TILES), min(tiles // 4, min(most, 8) // others))
        self.rows = _ROWS * -(-tiles // blocks)
        self.blocks = -(-self.m // self.rows)
        self.chunks = arguments.chunk_count(most, others * self.blocks)
        self.run = run = product.windows.columns[-1][0] if product.windows else 1
        self.passes = -(-product.depth // run // max(_DEPTH // run, 1))
        self.depth = run * -(-product.depth // run // self.passes)
        self.is_large = self.m * (self.n + product.depth) * product.dtype.itemsize > _CACHED
        self.packs = product.right[-1] != 1 or (self.m > 4 * _ROWS and self.panels > 2)

    def source(self) -> str:
        code, product, dtype = self.code, self.product, self.product.dtype
        left, right, result = (arguments.operand(code, i) for i in range(3))
        self.packed = code.room(self.depth * self.columns * dtype.itemsize)
        jobs = math.prod(self.stack) * self.blocks * self.panels
        with code.loop(*arguments.share(code, jobs, self.chunks)) as job:
            job, panel = self._divmod(job, self.panels)
            job, self.block = self._divmod(job, self.blocks)
            result = code.advance(result, dtype, job, self.m * self.n)
            for axis in reversed(range(len(self.stack))):
                job, position = self._divmod(job, self.stack[axis])
                left = code.advance(left, dtype, position, product.left[axis])
                right = code.advance(right, dtype, position, product.right[axis])
            self.left = code.advance(left, dtype, self.block, self.rows * product.left[-2])
            self.right = code.advance(right, dtype, panel, self.columns * product.right[-1])
            result = code.advance(result, dtype, self.block, self.rows * self.n)
            self.result = code.advance(result, dtype, panel, self.columns)
            full, rest = divmod(self.n, self.columns)
            for columns, test in ((self.columns * bool(full), "ne"), (rest, "eq")):
                if columns:
                    with code.when(code.integer(f"icmp {test}", panel, full)):
                        self._panel(columns)
        return code.module(arguments.PARAMETERS)

    def _divmod(self, number: Integer, by: int) -> tuple[str, str]:
        return self.code.integer("udiv", number, by), self.code.integer("urem", number, by)

    def _left_of(self, total: int, position: Integer, each: int) -> Integer:
        """The length of the piece at `position`, of which only the last can be short."""
        if total % each == 0:
            return each
        code = self.code
        return code.smaller(code.integer("sub", total, code.integer("mul", position, each)), each)

    def _panel(self, columns: int) -> None:
        code, product, dtype = self.code, self.product, self.product.dtype
        tiles = code.integer("udiv", self._left_of(self.m, self.block, self.rows), _ROWS)
        with code.loop(0, self.passes) as turn:
            depth = self._left_of(product.depth, turn, self.depth)
            left = code.advance(self.left, dtype, turn, self.depth * product.left[-1])
            right = code.advance(self.right, dtype, turn, self.depth * product.right[-2])
            if self.packs:
                self._pack(right, columns, depth)
                right = self.packed
            if self.m >= _ROWS:
                with code.loop(0, tiles) as tile:
                    self._tile(left, right, tile, _ROWS, columns, depth, turn)
            if self.m % _ROWS:
                with code.when(code.integer("icmp eq", self.block, self.blocks - 1)):
                    self._tile(left, right, tiles, self.m % _ROWS, columns, depth, turn)

    def _pack(self, right: str, columns: int, depth: Integer) -> None:
        code, dtype = self.code, self.product.dtype
        down, along = self.product.right[-2:]
        strip = columns if along == 1 else _STRIP
        for first in range(0, columns, strip):
            with code.loop(0, depth) as k:
                source = code.advance(code.advance(right, dtype, first * along), dtype, k, down)
                target = code.advance(self.packed, dtype, k, self.columns)
                row = code.load(source, dtype, min(strip, columns - first), along)
                code.store(code.advance(target, dtype, first), row)

    def _tile(
        self,
        left: str,
        right: str,
        tile: Integer,
        rows: int,
        columns: int,
        depth: Integer,
        turn: Integer,
    ) -> None:
        code, dtype = self.code, self.product.dtype
        result = code.advance(self.result, dtype, tile, _ROWS * self.n)
        pitch = self.columns if self.packs else self.product.right[-2]
        line = _LINE // dtype.itemsize
        for i, j in itertools.product(range(rows * self.is_large), range(0, columns, line)):
            code.prefetch(code.advance(result, dtype, i * self.n + j))
        # LLVM handles vectors of other lengths badly, so the last piece overlaps the one before.
        width = min(self.lanes, 1 << columns.bit_length() - 1)
        starts = [min(j, columns - width) for j in range(0, columns, width)]
        sums = {(i, j): code.constant(0, dtype, width) for i in range(rows) for j in starts}
        columns_of = self._windowed if self.product.windows else self._strided
        for k, column in columns_of(left, tile, rows, depth, turn, sums):
            across = code.advance(right, dtype, k, pitch)
            row = {j: code.load(code.advance(across, dtype, j), dtype, width) for j in starts}
            for i, place in enumerate(column):
                factor = code.load(place, dtype, 1).widened(width)
                for j in starts:
                    sums[i, j] = row[j].times_plus(factor, sums[i, j])
        places = {(i, j): code.advance(result, dtype, i * self.n + j) for i, j in sums}
        if self.passes > 1:
            with code.when(code.integer("icmp ne", turn, 0), sums):
                for key, place in places.items():
                    sums[key] += code.load(place, dtype, width)
        for key, place in places.items():
            code.store(place, sums[key])

    def _strided(
        self, left: str, tile: Integer, rows: int, depth: Integer, turn: Integer, sums: Sums
    ) -> Columns:
        code, dtype = self.code, self.product.dtype
        down, along = self.product.left[-2:]
        left = code.advance(left, dtype, tile, _ROWS * down)
        with code.loop(0, depth, sums) as k:
            column = code.advance(left, dtype, k, along)
            if self.is_large:  # for the next tile, a row at a time if the rows lie apart
                ahead: Integer = _LINE // dtype.itemsize
                if along == 1:
                    ahead = code.integer("add", code.integer("and", k, 7), _ROWS)
                code.prefetch(code.advance(column, dtype, ahead, down))
            yield k, [code.advance(column, dtype, i * down) for i in range(rows)]

    def _windowed(
        self, left: str, tile: Integer, rows: int, depth: Integer, turn: Integer, sums: Sums
    ) -> Columns:
        code, dtype, windows = self.code, self.product.dtype, self.product.windows
        assert windows is not None
        plus = lambda start, i, each: code.integer("add", start, code.integer("mul", i, each))
        first = plus(code.integer("mul", self.block, self.rows), tile, _ROWS)
        starts = [self._along(left, plus(first, i, 1), windows.rows) for i in range(rows)]
        with code.loop(0, code.integer("udiv", depth, self.run), sums) as run:
            number = plus(run, turn, self.depth // self.run)
            starts = [self._along(x, number, windows.columns[:-1]) for x in starts]
            with code.loop(0, self.run, sums) as k:
                column = [code.advance(x, dtype, k, windows.columns[-1][1]) for x in starts]
                yield plus(k, run, self.run), column

    def _along(self, pointer: str, number: Integer, axes: Sequence[tuple[int, int]]) -> str:
        for n, stride in reversed(axes):
            number, position = self._divmod(number, n)
            pointer = self.code.advance(pointer, self.product.dtype, position, stride)
        return pointer
