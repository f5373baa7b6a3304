"""`scipy.sparse` with traced entries.

SciPy works out each structure, on a matrix that holds the numbers of the entries. The traced
values follow by gathers and scatters, so SciPy's compiled code never sees them.
"""

from . import arithmetic, constructing, graphs, rearranging, reducing  # noqa: F401
from .hooks import notice_matrices

notice_matrices()  # this may load in the middle of a trace
