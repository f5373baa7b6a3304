"""A variable that holds a number, None, a word or nothing by turns, as a tag and a value."""

from collections.abc import Sequence
from typing import Any

from .snapshots import NOTHING

UNTAGGED = -1, NOTHING


def tagged(x: Any, words: Sequence[str | None]) -> tuple[int, Any]:
    is_word = (x is None or type(x) is str) and x in words
    return (1 + words.index(x), NOTHING) if is_word else (0, x)


def untagged(tag: Any, x: Any, words: Sequence[str | None]) -> Any:
    for number, value in enumerate([x, *words]):
        if value is not NOTHING and tag == number:
            return value
    raise UnboundLocalError
