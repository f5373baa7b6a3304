"""Inputs that a recording cannot follow, and that it guards by their contents instead."""

from typing import Any

import numpy as np

from gradients.arrays import dtype_of

from .arguments import SurveyedCall


class Pins:
    """By the numbers of `SurveyedCall`, which are negative for what lies in the user's objects."""

    def __init__(self, argnums: Any) -> None:
        self.numbers: set[int] = set()
        self.differentiated: set[int] = set()
        self._paths = tuple(f"args[{n}]" for n in np.atleast_1d(argnums))
        self._changing: set[int] = set()
        self._arguments: set[int] = set()
        self._has_arrays = False

    def look_at(self, call: SurveyedCall) -> None:
        self._changing |= call.lifting.changing if call.lifting else set()
        for number, ref in zip(call.numbers, call.inputs):
            if ref.path.startswith(self._paths) and dtype_of(ref.value).kind in "fc":
                self.differentiated.add(number)
            if number >= 0:
                self._arguments.add(number)
                self._has_arrays |= hasattr(ref.value, "dtype")

    def suspects(self, call: SurveyedCall) -> set[int]:
        """Those to pin when it is not known which is at fault: scalars first, then data."""
        fixed = self.differentiated | self._changing
        others = {n: ref for n, ref in zip(call.numbers, call.inputs) if n not in fixed}
        return (
            {n for n, ref in others.items() if np.isscalar(ref.value)}
            or {n for n in others if n < 0}
            or {
                n
                for n, ref in others.items()
                if self.differentiated or not ref.path.startswith("args[0]")
            }
        )

    def add(self, more: set[int]) -> bool:
        """Whether to try again. Pinning what each call changes would only remember results."""
        self.numbers |= more
        has_all = self._has_arrays and self._arguments <= self.numbers
        return bool(more) and not has_all and more.isdisjoint(self.differentiated | self._changing)
