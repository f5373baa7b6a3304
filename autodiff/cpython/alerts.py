"""What the warning filters do with a warning, and overhearing those that a thread gives."""

import threading
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

Filter = tuple[str, Any, type[Warning], Any, int]

SHOWING: types.CodeType = vars(warnings)["_showwarnmsg"].__code__  # runs for each that is shown
_LOUD = ("error", "always", "all")


def filters() -> list[Filter]:
    """From Python 3.14 they may belong to the context."""
    return _own_filters() if _own_filters else warnings.filters  # type: ignore[return-value]


_own_filters = getattr(warnings, "_get_filters", None)


def recipient() -> Any:
    """What shows a warning. It changes inside `catch_warnings(record=True)`."""
    return vars(warnings)["_showwarnmsg_impl"]


class Loudness(NamedTuple):
    """The filters under which a warning raises, or is shown each time that it is given."""

    filters: frozenset[Filter]
    covers_runtime: bool  # whether they apply to NumPy's warnings about overflow and the like

    def covers(self, category: type[Warning]) -> bool:
        return any(issubclass(category, item[2]) for item in self.filters)


_latest: tuple[list[Filter], Loudness] = ([], Loudness(frozenset(), False))


def loudness() -> Loudness:
    global _latest
    known, found = _latest
    if filters() != known:
        known = list(filters())
        found = _loudness_of(known)
        _latest = known, found
    return found


def _loudness_of(items: list[Filter]) -> Loudness:
    quiet: tuple[type[Warning], ...] = ()
    loud, covers_runtime = set(), False
    for item in items:
        action, text, category, module, line = item
        if action in _LOUD and not issubclass(category, quiet):
            loud.add(item)
            if issubclass(RuntimeWarning, category) and not issubclass(RuntimeWarning, quiet):
                covers_runtime = True
        elif action not in _LOUD and text is None and module is None and not line:
            quiet += (category,)
    return Loudness(frozenset(loud), covers_runtime)


class Alert(NamedTuple):
    text: str
    category: type[Warning]
    module: str

    def action(self) -> str:
        """A filter for one line is taken to apply only if it is loud."""
        for action, text, category, module, line in filters():
            applies = _matches(text, self.text) and _matches(module, self.module)
            if applies and issubclass(self.category, category) and (not line or action in _LOUD):
                return "always" if action == "all" else action
        return "default"


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or bool(pattern == text if type(pattern) is str else pattern.match(text))


class _Field:
    """Stands in a filter for a pattern or a category, and is told what it is compared with."""

    pattern = "(?!)"  # for code that copies filters

    def __init__(self, listener: "Listener", name: str) -> None:
        self._listener, self._name = listener, name

    def match(self, value: Any) -> bool:
        return self._listener.hear(self._name, value)

    __subclasscheck__ = match


class Listener:
    """Inside the block, the first filter collects this thread's `alerts`, and may drop them.

    It does not hear those that the block's own filters take, nor a repetition that Python skips.
    """

    def __init__(self, drops: bool, is_deaf: Callable[[], bool] = lambda: False) -> None:
        self.alerts: list[Alert] = []
        self._drops, self._is_deaf = drops, is_deaf
        self._thread: int | None = None
        self._fields: dict[str, Any] = {}
        self._filters: list[Any] = []
        self._filter: Any = ("ignore", *(_Field(self, name) for name in Alert._fields), 0)

    def __enter__(self) -> Self:
        self._filters, self._thread = filters(), threading.get_ident()
        self._recipient = recipient()
        try:
            self._filters.insert(0, self._filter)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._thread = None  # another thread may keep a copy of the filters
        if self._filter in self._filters:
            self._filters.remove(self._filter)

    def has_own_filters(self) -> bool:
        """Whether the block has put filters before this one."""
        first = next(iter(filters()), None)
        return first is None or not isinstance(first[1], _Field)

    def has_own_recipient(self) -> bool:
        return recipient() is not self._recipient

    def hear(self, name: str, value: Any) -> bool:
        if threading.get_ident() != self._thread or self._is_deaf():
            return False
        self._fields[name] = value
        if len(self._fields) == len(Alert._fields):
            alert, self._fields = Alert(**self._fields), {}
            if alert.category is not ResourceWarning:  # the garbage collector's, at any moment
                self.alerts.append(alert)
        return self._drops or name != "module"
