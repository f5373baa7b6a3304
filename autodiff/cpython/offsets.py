"""Where native code finds the fields of Python's objects, in bytes from an object's address."""

import ctypes

ARRAY_DATA = object.__basicsize__  # an ndarray's pointer to its numbers
LIST_ITEMS = object.__basicsize__ + ctypes.sizeof(ctypes.c_ssize_t)  # a list's, to its items
