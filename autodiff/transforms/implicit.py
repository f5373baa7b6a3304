from typing import Any


def implicit_root(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
