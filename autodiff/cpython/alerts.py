"""What the warning filters do with a warning, and overhearing those that a thread gives."""

import re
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
        for action, text, category, module, line in lasting_filters():
            applies = _matches(text, self.text) and _matches(module, self.module)
            if applies and issubclass(self.category, category) and (not line or action in _LOUD):
                return "always" if action == "all" else action
        return "default"


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or bool(pattern == text if type(pattern) is str else pattern.match(text))


class _Eavesdropper:
    """Stands in a filter, and is told what it is compared with. A copy of it matches nothing."""

    pattern = "(?!)"

    def __init__(self, match: Callable[[str], bool]) -> None:
        self.match = match

    def __reduce__(self) -> tuple[Any, ...]:
        return re.compile, (self.pattern,)


class _Asked(threading.local):
    """Python compares a warning's text with a filter, then its module, and then its category."""

    listener: "Listener | None" = None
    text = module = ""


_asked = _Asked()


class _Inquisitive(type):
    def __subclasscheck__(cls, category: Any) -> bool:
        listener, _asked.listener = _asked.listener, None
        # A ResourceWarning is the garbage collector's, and comes at any moment.
        if listener is not None and category is not ResourceWarning:
            listener.alerts.append(Alert(_asked.text, category, _asked.module))
        return listener is not None and listener.drops


class _AnyWarning(Warning, metaclass=_Inquisitive):
    pass


def lasting_filters() -> list[Filter]:
    """Those that are not a listener's."""
    return [item for item in filters() if item[2] is not _AnyWarning]


class Listener:
    """Inside the block, the first filter collects this thread's `alerts`, and may drop them.

    It does not hear those that the block's own filters take, nor a repetition that Python skips.
    """

    def __init__(self, drops: bool, is_deaf: Callable[[], bool] = lambda: False) -> None:
        self.alerts: list[Alert] = []
        self.drops, self._is_deaf = drops, is_deaf
        self._thread: threading.Thread | None = None
        self._filters: list[Filter] = []
        self._filter: Filter | None = None

    def __enter__(self) -> Self:
        self._filter = (
            "ignore",
            _Eavesdropper(self._hear_text),
            _AnyWarning,
            _Eavesdropper(_hear_module),
            0,
        )
        self._filters, self._thread = filters(), threading.current_thread()
        self._recipient = recipient()
        self._filters.insert(0, self._filter)
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._thread = None  # another thread may keep a copy of the filters
        if self._filter in self._filters:
            self._filters.remove(self._filter)
        self._filter = None

    def has_own_filters(self) -> bool:
        """Whether the block has put filters before this one."""
        return all(item[2] is not _AnyWarning for item in filters()[:1])

    def has_own_recipient(self) -> bool:
        return recipient() is not self._recipient

    def _hear_text(self, text: str) -> bool:
        hears = threading.current_thread() is self._thread and not self._is_deaf()
        _asked.listener, _asked.text = self if hears else None, text
        return hears


def _hear_module(module: str) -> bool:
    _asked.module = module
    return True
