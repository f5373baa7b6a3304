"""What a tape stores: one record per operation."""

from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, Spec
from gradients.squares import UNKNOWN, Zeros

from ..cpython.callsite import describe
from .errors import TapeError

FLOAT64 = np.dtype(float)


def placeholder(name: str) -> Op:
    """An op that only gives a record its name."""
    return Op(name, lambda: None, "opaque")


class Slot(Spec):
    """A value that can receive a gradient: a watched one, or an operation's output."""

    __slots__ = ("__weakref__", "hazard", "zeros")
    hazard: bool  # whether a zero gradient could become NaN between here and a source
    zeros: Zeros
    op: Op | None = None  # only a record has one

    def __init__(self, value: Array, hazard: bool = False, zeros: Zeros = UNKNOWN) -> None:
        self.shape, self.dtype, self.hazard, self.zeros = value.shape, value.dtype, hazard, zeros


class ForwardOperation(Slot):
    """One recorded operation: its `name`, `inputs`, `outputs` and `attrs`.

    With one output, the record is that output's slot. With several, `ports` holds their slots.
    `saved` has a value per input, or only its `Spec` where no rule reads it.
    """

    __slots__ = ("attrs", "code", "offset", "op", "parents", "ports", "result", "saved")
    op: Op
    attrs: dict[str, Any]
    parents: Sequence[Slot | None]
    ports: tuple[Slot | None, ...] | None
    saved: Sequence[Any]
    result: Any
    code: CodeType
    offset: int

    __init__ = object.__init__  # the tape fills in the fields, which is faster than passing them

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def inputs(self) -> Sequence[Array]:
        return self._readable(self.saved, "input")

    @property
    def outputs(self) -> Sequence[Array]:
        if self.result is None:
            return self._readable([Spec(s.shape, s.dtype) for s in self.slots if s], "output")
        return self.result if self.ports is not None else (self.result,)

    @property
    def slots(self) -> tuple[Slot | None, ...]:
        return (self,) if self.ports is None else self.ports

    @property
    def line(self) -> str:
        """The user's line that ran this operation."""
        return describe(self.code, self.offset)

    def free(self) -> None:
        """Let go of the values, and of the earlier records."""
        self.saved = self.parents = ()
        self.result = None

    def forget(self) -> None:
        """Let go of the slots of the outputs too."""
        self.free()
        if self.ports is not None:
            self.ports = None

    def _readable(self, values: Sequence[Any], role: str) -> Sequence[Array]:
        if self.saved and not any(isinstance(value, Spec) for value in values):
            return tuple(values)
        return _PartlyKept(self, values, role)

    def __repr__(self) -> str:
        return f"<ForwardOperation {self.name}>"


class FlatOperation(ForwardOperation):
    """One with one or two inputs, in a single object.

    With two tuples more for each record, the garbage collector doubles the time of scalar code.
    """

    __slots__ = ("a", "b", "first", "key", "pull", "second")
    first: Any  # the parents
    second: Any
    a: Any  # what is saved
    b: Any
    key: Any  # of a read or a write; the attrs of a reduction
    pull: Callable[..., None]
    ports = None

    @property
    def attrs(self) -> dict[str, Any]:  # type: ignore[override]
        if self.op.kind != "linear":
            return {}
        key = self.key
        return dict(key) if type(key) is dict else {"key": key if type(key) is tuple else (key,)}

    @property
    def parents(self) -> Sequence[Slot | None]:  # type: ignore[override]
        return (
            ()
            if self.first is self.second is None
            else (self.first, self.second)[: len(self.op.vjps)]
        )

    @property
    def saved(self) -> Sequence[Any]:
        return () if self.a is None else (self.a, self.b)[: len(self.op.vjps)]

    @saved.setter
    def saved(self, values: Sequence[Any]) -> None:
        self.a, self.b, *_ = *values, None, None

    def free(self) -> None:
        self.first = self.second = self.a = self.b = self.result = None


class _PartlyKept(Sequence[Array]):
    def __init__(self, record: ForwardOperation, values: Sequence[Any], role: str) -> None:
        self._record, self._values, self._role = record, values, role

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, i: Any) -> Any:
        if isinstance(i, slice):
            return tuple(self[j] for j in range(len(self))[i])
        if not self._record.saved or isinstance(self._values[i], Spec):
            raise TapeError(
                f"The tape does not hold {self._role} {i} of {self._record.name}. It keeps what "
                "the built-in rule reads, and frees that when it answers.",
                "register your rule before recording: a user's rule gets every value.",
            )
        return self._values[i]
