"""`scipy.sparse.csgraph`, and what else takes a sparse matrix only for its numbers."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from ....core.errors import NoGradientError
from ....core.trace import opaque
from ...dispatch.functions import constant, refuse
from ...dispatch.operands import array
from ...standins import when_imported
from .dense import as_array
from .holding import has_derivative, without_derivative
from .hooks import SPARSE, wraps

GRAPHS = "scipy.sparse.csgraph"
Function = Callable[..., Any]


def on_numbers(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call one of SciPy's functions with plain twins of its arguments."""
    twins = [without_derivative(x) for x in args]
    kwargs = {name: without_derivative(x) for name, x in kwargs.items()}
    with opaque():
        return original(*twins, **kwargs)


def refusal(name: str, reason: str, fix: str) -> NoGradientError:
    return NoGradientError(f"{name} cannot be differentiated: {reason}.", fix)


def _classify(module: str, names: str, register: Callable[..., None]) -> None:
    """For the table of what is supported."""

    def classify() -> None:
        members = vars(sys.modules[module])
        register(*(members[name] for name in names.split() if name in members))

    when_imported(module, classify)


def note_refused(module: str, names: str, reason: str) -> None:
    _classify(module, names, functools.partial(refuse, reason))


def _gives_integers(module: str, names: str) -> None:
    """These have no derivative to lose."""
    wraps(module, *names.split())(on_numbers)
    _classify(module, names, constant)


def refuses(module: str, names: str, reason: str, fix: str) -> None:
    @wraps(module, *names.split())
    def replacement(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(has_derivative, (*args, *kwargs.values()))):
            raise refusal(f"{module}.{original.__name__}", reason, fix)
        return on_numbers(original, *args, **kwargs)

    note_refused(module, names, reason)


_gives_integers(
    GRAPHS,
    "connected_components breadth_first_order depth_first_order structural_rank "
    "reverse_cuthill_mckee maximum_bipartite_matching min_weight_full_bipartite_matching",
)
_gives_integers("scipy.sparse.linalg", "is_sptriangular spbandwidth")
refuses(
    GRAPHS,
    "shortest_path floyd_warshall dijkstra bellman_ford johnson yen minimum_spanning_tree "
    "breadth_first_tree depth_first_tree maximum_flow construct_dist_matrix reconstruct_path",
    "it searches the graph in compiled code",
    "find the edges in ad.stop_gradient(graph), and add up graph[rows, columns] along them.",
)
refuses(
    GRAPHS,
    "csgraph_from_dense csgraph_masked_from_dense csgraph_from_masked csgraph_to_dense "
    "csgraph_to_masked",
    "it converts the graph in compiled code",
    "convert with scipy.sparse.csr_array(dense) and graph.toarray().",
)
refuses(SPARSE, "save_npz", "a file holds no derivative", "save ad.stop_gradient(matrix).")


@wraps(GRAPHS, "laplacian")
def _laplacian(
    original: Function,
    /,
    csgraph: Any,
    normed: bool = False,
    return_diag: bool = False,
    use_out_degree: bool = False,
    *,
    copy: bool = True,
    form: str = "array",
    dtype: Any = None,
    symmetrized: bool = False,
) -> Any:
    if form != "array" or not copy:
        raise NoGradientError(
            f"{GRAPHS}.laplacian supports neither `form=` nor `copy=` on traced weights.",
            "leave them out, and wrap the result in aslinearoperator if an operator is needed.",
        )
    is_sparse = scipy.sparse.issparse(csgraph)
    graph = csgraph if is_sparse else array(as_array(csgraph))
    graph = graph + graph.T.conj() if symmetrized else graph
    if is_sparse:
        graph = scipy.sparse.triu(graph, 1) + scipy.sparse.tril(graph, -1)
    else:
        graph = np.triu(graph, 1) + np.tril(graph, -1)
    diagonal = scipy.sparse.diags if is_sparse else np.diag
    degrees = as_array(graph.sum(axis=int(use_out_degree))).reshape(-1)
    if normed:
        is_linked = degrees != 0
        degrees = np.sqrt(np.where(is_linked, degrees, 1))
        scale = diagonal(1 / degrees) if is_sparse else None
        scaled = scale @ graph @ scale if is_sparse else graph / degrees / degrees[:, None]
        found = -scaled + diagonal(is_linked.astype(degrees.dtype))
    else:
        found = -graph + diagonal(degrees)
    if is_sparse:
        is_array = isinstance(csgraph, scipy.sparse.sparray)
        found = (scipy.sparse.coo_array if is_array else scipy.sparse.coo_matrix)(found)
    if dtype is not None:
        found, degrees = found.astype(dtype), degrees.astype(dtype)
    return (found, degrees) if return_diag else found
