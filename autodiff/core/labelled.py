"""Arrays with labels, such as pandas' tables. Each library's front end says how they behave."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from gradients.arrays import Array


class FrontEnd(Protocol):
    """What a module provides for a library's objects, whether they hold traced values or not."""

    def tracers_in(self, x: Any) -> Sequence[Array]: ...

    def unlabelled(self, x: Any) -> Array:
        """What `np.asarray` makes of it."""

    def split(self, x: Any) -> tuple[list[Array], Any]:
        """Its numeric arrays, and a template that holds the rest."""

    def joined(self, template: Any, arrays: Sequence[Array]) -> Any: ...

    def have_same_labels(self, a: Any, b: Any) -> bool: ...

    def call_operator(self, operator: Callable[..., Any], *operands: Any) -> Any: ...

    def call_ufunc(self, ufunc: Any, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any: ...

    def call_function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """NumPy's `function`, or NotImplemented if it ignores the labels."""


# By a class's package and name, so that no library is imported. A subclass may have other rules.
LOADERS: dict[tuple[str, str], Callable[[], Any]] = {}
_CACHED_TYPES = 1024


class _FrontEnds(dict[type, FrontEnd | None]):
    def __missing__(self, kind: type) -> FrontEnd | None:
        load = LOADERS.get((str(kind.__module__).partition(".")[0], kind.__name__))
        if len(self) > _CACHED_TYPES:
            self.clear()
        found = self[kind] = None if load is None else load()
        return found


front_ends = _FrontEnds()  # by type, and None for what has no labels


def tracers_in(x: Any) -> Sequence[Any]:
    """The traced arrays beneath the labels of `x`, if it has any."""
    front_end = front_ends[type(x)]
    return () if front_end is None else front_end.tracers_in(x)


def unlabelled(x: Any) -> Any:
    """The array beneath the labels of `x`. What has none is returned itself."""
    front_end = front_ends[type(x)]
    return x if front_end is None else front_end.unlabelled(x)
