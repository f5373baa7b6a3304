from typing import Any


def while_loop(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
