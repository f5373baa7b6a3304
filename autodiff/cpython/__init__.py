"""All that knows the interpreter: bytecode, frames, reference counts and object layouts."""

import sys
import sysconfig

# On another interpreter the engine could be silently wrong.
if sys.implementation.name != "cpython" or sys.version_info >= (3, 15):
    raise ImportError("autodiff needs CPython 3.11 to 3.14.")
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    raise ImportError("autodiff needs the usual build of CPython, and not the free-threaded one.")
