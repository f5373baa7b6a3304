"""Whether a class has an instance. Each one adds to the reference count of its class."""

import gc
import sys


class Census:
    """Searches the heap only after a count has changed."""

    def __init__(self, *classes: type) -> None:
        self._classes = classes
        self._empty_at: list[int] = []

    def finds_any(self) -> bool:
        """An instance, or a subclass that might have one."""
        classes = self._classes
        if self._empty_at == list(map(sys.getrefcount, classes)):
            return False
        if any(map(type.__subclasses__, classes)):
            return True
        if any(type(x) in classes for x in gc.get_referrers(*classes)):
            return True
        self._empty_at = list(map(sys.getrefcount, classes))
        return False
