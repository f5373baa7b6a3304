"""Views and writes, expressed as pure ops, so that transforms and the compiler see neither."""

from .loans import lent
from .rows import around_row, row_of
from .views import (
    LARGE,
    View,
    ViewStep,
    as_mutable,
    assign_shape,
    copy_of_part,
    is_scalar,
    layout,
    mark_written,
    reshaped,
    view_of,
)
from .writes import WHOLE, add_at, converted, write, write_entry

__all__ = [
    "LARGE",
    "WHOLE",
    "View",
    "ViewStep",
    "add_at",
    "around_row",
    "as_mutable",
    "assign_shape",
    "converted",
    "copy_of_part",
    "is_scalar",
    "layout",
    "lent",
    "mark_written",
    "reshaped",
    "row_of",
    "view_of",
    "write",
    "write_entry",
]
