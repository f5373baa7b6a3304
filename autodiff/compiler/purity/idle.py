"""Objects that a call can reach, but that matter only if its run makes use of them."""

from collections.abc import Callable, Iterable
from typing import Any


class Idle:
    def __init__(self) -> None:
        self.objects: dict[int, Callable[[], None] | None] = {}  # by id: what to do on its use
        self._used: set[int] = set()
        self._is_over = False

    def add(self, x: Any, on_use: Callable[[], None] | None) -> bool:
        """Whether it is idle, which it is not once it has been used."""
        if id(x) in self._used or (self._is_over and on_use):
            return False
        self.objects[id(x)] = self.objects.get(id(x)) or on_use
        return True

    def use(self, numbers: Iterable[int]) -> bool:
        """Whether the objects with these ids have left something to survey."""
        used = self.objects.keys() & set(numbers)
        self._used |= used
        actions = list(filter(None, map(self.objects.pop, used)))
        for action in actions:
            action()
        return bool(actions)

    def survey_all(self) -> None:
        """For when compiled code may read the attributes of any object."""
        self._is_over = True
        self.use([number for number, action in self.objects.items() if action])

    def close(self) -> None:
        self.objects.update(dict.fromkeys(self.objects))
