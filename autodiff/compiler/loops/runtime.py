"""What rewritten code calls. Outside a captured loop, each call does just what the Python would."""

from . import protocols, stretch_functions
from .calls import callee, subscripted, substitute
from .comprehensions import append_new, consume, listed
from .iterables import iterator
from .session import Departure, Facts, for_loop, region, while_loop
from .snapshots import NOTHING
from .tags import UNTAGGED, tagged, untagged

__all__ = [
    "NOTHING",
    "UNTAGGED",
    "Departure",
    "Facts",
    "append_new",
    "callee",
    "consume",
    "for_loop",
    "iterator",
    "listed",
    "protocols",
    "region",
    "stretch_functions",
    "subscripted",
    "substitute",
    "tagged",
    "untagged",
    "while_loop",
]
