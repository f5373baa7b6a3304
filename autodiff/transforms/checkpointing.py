from typing import Any


def checkpoint(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
