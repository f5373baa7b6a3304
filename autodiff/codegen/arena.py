"""Dealing out the offsets of one block of memory to values that come and go."""

import collections

_LINE = 64  # bytes
_LARGE = 2**18  # from which a block may be split, or merged with its neighbours


def size_class(nbytes: int) -> int:
    """Rounded up by an eighth at most, and off the powers of two, which collide in caches."""
    if nbytes <= _LINE:
        return _LINE
    unit = max(_LINE, min(1 << nbytes.bit_length() - 4, _LARGE // 8))
    return -(-nbytes // unit) * unit + 5 * _LINE * (nbytes >= 4096)


class Arena:
    """A small block goes to the next value of its size, while the caches still hold it."""

    def __init__(self) -> None:
        self.size = 0
        self._small: dict[int, list[int]] = collections.defaultdict(list)  # offsets, by size
        self._holes: dict[int, int] = {}  # sizes, by offset; the latest comes last
        self._starts: dict[int, int] = {}  # of the holes, by end

    def take(self, size: int) -> int:
        if self._small[size]:
            return self._small[size].pop()
        fitting = [at for at in reversed(self._holes) if self._holes[at] >= size >= _LARGE]
        at = min(fitting, key=self._holes.__getitem__, default=self.size)
        if not fitting and size >= _LARGE:
            at = self._starts.get(self.size, self.size)
        if at in self._holes and (left := self._close(at) - size) > 0:
            self._open(at + size, left)
        self.size = max(self.size, at + size)
        return at

    def give_back(self, at: int, size: int) -> None:
        if size < _LARGE:
            self._small[size].append(at)
            return
        if at + size in self._holes:
            size += self._close(at + size)
        if at in self._starts:
            at = self._starts[at]
            size += self._close(at)
        self._open(at, size)

    def _open(self, at: int, size: int) -> None:
        self._holes[at], self._starts[at + size] = size, at

    def _close(self, at: int) -> int:
        del self._starts[at + self._holes[at]]
        return self._holes.pop(at)
