"""The tape as users see it: the recorder, with the methods that need the layers above it."""

import sys
from typing import Any, Self

from . import showing
from .core import trees
from .core.entry import entry_point
from .core.tape import ReverseTrace
from .core.threads import state
from .core.values import as_array
from .cpython.callsite import user_frame
from .frontend.standins.confinement import is_confined_frame
from .frontend.standins.variables import serve_frame
from .transforms.jacobians import Pullback, finished, recorded_jacobian


class Tape(ReverseTrace):
    """Records what happens to watched values inside a `with` block.

    A tape answers one question and frees its values as it does, unless it is `persistent`.
    """

    def __enter__(self) -> Self:
        frame = user_frame()
        if not self.is_open:  # only a `with` statement closes it before that frame has ended
            is_in_with = self._unfinished is not None and frame is sys._getframe(1)
            is_alone = type(self) is Tape and not state.open
            self.is_confined = is_in_with and is_alone and is_confined_frame(frame)
        super().__enter__()
        serve_frame(frame)
        return self

    @entry_point
    def jacobian(self, target: Any, sources: Any, holomorphic: bool = False) -> Any:
        """Every partial derivative of `target` by `sources`, nested as by `ad.jacobian`."""
        leaves, structure = self.opened(sources)
        watched = [self.source(x, structure, i) for i, x in enumerate(leaves)]
        outputs, output_structure = self.opened(target)
        layers = [self.target(y, output_structure, i) for i, y in enumerate(outputs)]
        targets = [as_array(y) if layer is None else layer for y, layer in zip(outputs, layers)]
        found = recorded_jacobian(Pullback(self, targets, watched), None, holomorphic)
        if not self.persistent:
            self.spend()
        rows = [trees.derivative(structure, map(finished, row)) for row in found]
        return trees.derivative(output_structure, rows)

    def draw(self, limit: int = 150) -> Any:
        """A `graphviz.Digraph` of the last `limit` operations, which a notebook shows inline."""
        return showing.drawing(self, limit)

    def __str__(self) -> str:
        return showing.table(self)
