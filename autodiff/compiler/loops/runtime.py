"""What rewritten code calls. Outside a captured loop, each call does just what the Python would."""

from .calls import callee, subscripted
from .iterables import iterator
from .session import Facts, for_loop, region, while_loop
from .snapshots import NOTHING

__all__ = [
    "NOTHING",
    "Facts",
    "callee",
    "for_loop",
    "iterator",
    "region",
    "subscripted",
    "while_loop",
]
