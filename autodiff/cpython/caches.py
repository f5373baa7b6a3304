"""What `functools.cache` and `lru_cache` hold, which they tell only the garbage collector."""

import functools
import gc
from typing import Any

CACHE_TYPE = type(functools.cache(abs))


def _table(cache: Any, held: list[Any]) -> dict[Any, Any]:
    return next(x for x in reversed(held) if type(x) is dict and x is not cache.__dict__)


def result_table(cache: Any) -> dict[Any, Any] | None:
    """The dict that holds its results. A bounded cache keeps them in links of its own."""
    return (
        None if cache.cache_info().maxsize is not None else _table(cache, gc.get_referents(cache))
    )


def keys_and_results(cache: Any) -> tuple[list[Any], list[Any]]:
    if (table := result_table(cache)) is not None:
        table = table.copy()  # another thread may add to it
        return list(table), list(table.values())
    # After the cache's type come each entry's key, result and type, and then the table.
    table = _table(cache, held := gc.get_referents(cache))
    end = next(i for i, x in enumerate(held) if x is table)
    return held[1:end:3], held[2:end:3]
