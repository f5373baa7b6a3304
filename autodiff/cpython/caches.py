"""What `functools.cache` and `lru_cache` hold, which they tell only the garbage collector."""

import functools
import gc
from typing import Any

CACHE_TYPE = type(functools.cache(abs))


def keys_and_results(cache: Any) -> tuple[list[Any], list[Any]]:
    held = gc.get_referents(cache)
    table = next(x for x in reversed(held) if type(x) is dict and x is not cache.__dict__)
    if cache.cache_info().maxsize is None:
        table = table.copy()  # another thread may add to it
        return list(table), list(table.values())
    # After the cache's type come each entry's key, result and type, and then the table.
    end = next(i for i, x in enumerate(held) if x is table)
    return held[1:end:3], held[2:end:3]
