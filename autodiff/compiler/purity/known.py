"""What is known of the libraries whose code is not surveyed. All else in them runs as Python."""

import enum

import numpy as np

from ...cpython.mentions import INTROSPECTION


class Verdict(enum.Enum):
    PURE = enum.auto()
    TESTS_TYPES = enum.auto()  # may tell a traced value from a plain one
    REFLECTS = enum.auto()  # reads attributes that the code does not spell out
    CATCHES = enum.auto()  # may hide an error that only a traced value raises
    WATCHED = enum.auto()  # pure unless a watched run shows it to draw, print, log or use a file
    FOR_PACKAGES = enum.auto()  # pure in the bookkeeping for which installed packages use it
    IMPURE = enum.auto()


def _all(verdict: Verdict, prefix: str, names: str) -> dict[str, Verdict]:
    return {prefix + name: verdict for name in names.split()}


# Libraries that are not surveyed, although nothing in them is known to be safe.
UNSURVEYED = {"matplotlib", "tqdm", "torch", "jax", "tensorflow"}

# The private modules that hold the decorators, base classes and array helpers of the parts below.
HELPERS = ("numpy._utils", "scipy._lib", "scipy._external", "pandas._libs.lib")

_BUILTINS = """
abs aiter all anext any ascii bin callable chr divmod format hex issubclass iter len locals max min
next oct ord pow repr round sorted sum __build_class__
"""

# Besides the ufuncs, the scalar types and the methods of arrays. CuPy's have the same names.
_ARRAY_FUNCTIONS = """
all allclose amax amin angle any append apply_along_axis apply_over_axes arange argmax argmin
argpartition argsort argwhere around array array2string array_equal array_equiv array_repr
array_split array_str asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray asmatrix
astype atleast_1d atleast_2d atleast_3d average bartlett base_repr binary_repr bincount blackman
block broadcast broadcast_arrays broadcast_shapes broadcast_to busday_count busday_offset
busdaycalendar can_cast choose clip column_stack common_type compress concat concatenate convolve
copy copyto corrcoef correlate count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum
datetime_as_string datetime_data delete diag diag_indices diag_indices_from diagflat diagonal diff
digitize dot dsplit dstack dtype ediff1d einsum einsum_path empty empty_like errstate expand_dims
extract eye fill_diagonal finfo fix flatiter flatnonzero flip fliplr flipud format_float_positional
format_float_scientific from_dlpack frombuffer fromfunction fromiter frompyfunc fromstring full
full_like geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges histogramdd
hsplit hstack i0 identity iinfo imag in1d indices inner insert interp intersect1d is_busday isclose
iscomplex iscomplexobj isdtype isfortran isin isneginf isposinf isreal isrealobj issubdtype iterable
ix_ kaiser kron lexsort linspace logspace mask_indices matrix matrix_transpose max mean median
meshgrid min min_scalar_type mintypecode moveaxis nan_to_num nanargmax nanargmin nancumprod
nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
ndarray ndenumerate ndim ndindex nditer nested_iters nonzero ones ones_like outer packbits pad
minmax top_k
partition percentile permute_dims piecewise place poly poly1d polyadd polyder polydiv polyfit
polyint polymul polysub polyval printoptions prod promote_types ptp put put_along_axis putmask
quantile ravel ravel_multi_index real real_if_close recarray record repeat require reshape resize
result_type roll rollaxis roots rot90 round row_stack searchsorted select setdiff1d seterr setxor1d
shape sinc size sort sort_complex split squeeze stack std sum swapaxes take take_along_axis
tensordot tile trace transpose trapezoid trapz tri tril tril_indices tril_indices_from trim_zeros
triu triu_indices triu_indices_from typename ufunc union1d unique unique_all unique_counts
unique_inverse unique_values unpackbits unravel_index unstack unwrap vander var vdot vectorize
vsplit vstack where zeros zeros_like bmat
AxisConcatenator CClass IndexExpression MGridClass OGridClass RClass nd_grid _NoValueType
UniqueAllResult UniqueCountsResult UniqueInverseResult as_strided sliding_window_view
normalize_axis_index normalize_axis_tuple NumpyVersion Arrayterator _DTypeMeta
rec.fromarrays rec.fromrecords
linalg fft polynomial ma char strings dtypes exceptions typing emath
"""

_PANDAS = """
DataFrame Series Index CategoricalIndex DatetimeIndex IntervalIndex MultiIndex PeriodIndex
RangeIndex TimedeltaIndex Categorical Interval Timedelta DateOffset Grouper NamedAgg ArrowDtype
BooleanDtype CategoricalDtype DatetimeTZDtype Float32Dtype Float64Dtype Int8Dtype Int16Dtype
Int32Dtype Int64Dtype UInt8Dtype UInt16Dtype UInt32Dtype UInt64Dtype IntervalDtype PeriodDtype
SparseDtype StringDtype Period array col concat crosstab cut qcut factorize from_dummies get_dummies
bdate_range date_range interval_range period_range timedelta_range infer_freq isna isnull notna
notnull json_normalize lreshape melt merge merge_asof merge_ordered pivot pivot_table wide_to_long
unique to_numeric to_timedelta get_option option_context DictWrapper
core api arrays errors tseries util compat interval
tslibs.dtypes tslibs.offsets tslibs.period tslibs.timedeltas
"""

_INSPECTION = """
signature Signature Parameter BoundArguments getfullargspec getattr_static getmro unwrap isclass
isfunction ismethod isbuiltin isroutine ismodule isabstract isgenerator isgeneratorfunction
isdatadescriptor _empty _void _ParameterKind
"""

# By dotted prefix, without private parts: the longest that matches decides.
VERDICTS = {
    **_all(Verdict.PURE, "", "gradients optree abc bisect cmath collections enum fractions"),
    **_all(Verdict.PURE, "", "functools future heapq itertools math numbers operator re string"),
    **_all(Verdict.PURE, "", "textwrap types typing typing_extensions warnings.catch_warnings"),
    **_all(Verdict.PURE, "", "colorsys"),
    **_all(Verdict.PURE, "autodiff.", "codegen compiler core cpython frontend graph nn solvers"),
    **_all(Verdict.PURE, "autodiff.", "storage tape transforms tree distributed.worker"),
    **_all(Verdict.PURE, "builtins.", _BUILTINS),
    **_all(Verdict.PURE, "contextlib.", "contextmanager nullcontext suppress closing ExitStack"),
    **_all(Verdict.PURE, "contextlib.", "AbstractContextManager ContextDecorator"),
    **_all(Verdict.PURE, "contextlib.", "AbstractAsyncContextManager _BaseExitStack"),
    **_all(Verdict.PURE, "statistics.", "mean fmean geometric_mean harmonic_mean median mode"),
    **_all(Verdict.PURE, "statistics.", "median_low median_high median_grouped multimode stdev"),
    **_all(Verdict.PURE, "statistics.", "pstdev variance pvariance quantiles covariance"),
    **_all(Verdict.PURE, "statistics.", "correlation linear_regression StatisticsError"),
    **_all(Verdict.PURE, "numpy.", _ARRAY_FUNCTIONS),
    **_all(Verdict.PURE, "numpy.lib.", "array_utils mixins recfunctions scimath stride_tricks"),
    # Before NumPy 2.2, the functions of `emath` name a private module of `numpy.lib`.
    **_all(Verdict.PURE, "numpy.lib.", "sqrt log log2 logn log10 power arccos arcsin arctanh"),
    **_all(Verdict.PURE, "cupy.", _ARRAY_FUNCTIONS + "asnumpy get_array_module"),
    **_all(Verdict.PURE, "cupyx.scipy.", "fft fftpack interpolate linalg ndimage signal spatial"),
    **_all(Verdict.PURE, "cupyx.scipy.", "special stats get_array_module sparse.linalg"),
    **_all(Verdict.PURE, "cupyx.scipy.sparse.", "coo_matrix csc_matrix csr_matrix dia_matrix"),
    **_all(Verdict.PURE, "cupyx.scipy.sparse.", "spmatrix bmat diags eye hstack identity kron"),
    **_all(Verdict.PURE, "cupyx.scipy.sparse.", "issparse spdiags tril triu vstack"),
    **_all(Verdict.PURE, "scipy.", "constants fft fftpack interpolate linalg ndimage signal"),
    **_all(Verdict.PURE, "scipy.", "spatial.distance special"),
    **_all(Verdict.PURE, "scipy.integrate.", "trapezoid simpson cumulative_trapezoid fixed_quad"),
    **_all(Verdict.PURE, "scipy.integrate.", "cumulative_simpson quad solve_ivp"),
    **_all(Verdict.WATCHED, "scipy.", "cluster differentiate integrate optimize sparse spatial"),
    **_all(Verdict.WATCHED, "scipy.", "stats linalg.interpolative constants.find"),
    **_all(Verdict.WATCHED, "scipy.linalg.", "funm signm clarkson_woodruff_transform"),
    **_all(Verdict.WATCHED, "pandas.", _PANDAS),
    **_all(Verdict.WATCHED, "warnings.", "simplefilter filterwarnings"),
    **_all(Verdict.WATCHED, "", "numpy.matlib numpy.testing autodiff.checker"),
    **_all(Verdict.WATCHED, "numpy.random.", "default_rng Generator RandomState SeedSequence"),
    **_all(Verdict.WATCHED, "numpy.random.", "MT19937 PCG64 PCG64DXSM Philox SFC64"),
    **_all(Verdict.TESTS_TYPES, "", "builtins.isinstance builtins.type numpy.isscalar"),
    **_all(Verdict.REFLECTS, "builtins.", "getattr hasattr setattr delattr vars dir"),
    **_all(Verdict.REFLECTS, "", "copy dataclasses operator.attrgetter operator.methodcaller"),
    **_all(Verdict.PURE, "numpy.", "_CopyMode may_share_memory shares_memory"),
    **_all(Verdict.PURE, "numpy.", "__array_namespace_info__"),
    **_all(Verdict.FOR_PACKAGES, "inspect.", _INSPECTION),
    **_all(
        Verdict.FOR_PACKAGES, "", "builtins.id builtins.hash thread.get_ident weakref weakrefset"
    ),
    **_all(Verdict.FOR_PACKAGES, "", "thread.allocate_lock thread.RLock threading.RLock keyword"),
    **_all(Verdict.FOR_PACKAGES, "", "ast difflib reprlib struct unicodedata"),
    **_all(Verdict.FOR_PACKAGES, "importlib.metadata.", "DeprecatedList EntryPoints"),
    # The few functions in those parts that change a setting, or read the caller's variables.
    **_all(Verdict.IMPURE, "scipy.special.", "errstate geterr seterr"),
    **_all(Verdict.IMPURE, "scipy.fft.", "register_backend set_backend set_global_backend"),
    **_all(Verdict.IMPURE, "scipy.", "sparse.load_npz sparse.save_npz optimize.fmin_tnc"),
    **_all(Verdict.IMPURE, "", "numpy.polynomial.set_default_printstyle typing.reveal_type"),
    **_all(Verdict.IMPURE, "pandas.core.", "computation tools.datetimes"),
}

# Of the standard library, what SciPy and pandas may use in a watched run.
HARMLESS_IN_LIBRARIES = {
    *("abc", "array", "ast", "bisect", "calendar", "cmath", "codecs", "collections", "contextlib"),
    *("contextvars", "copy", "copyreg", "ctypes", "dataclasses", "datetime", "decimal", "enum"),
    *("fractions", "functools", "gc", "heapq", "importlib", "inspect", "itertools", "keyword"),
    *("logging", "math", "numbers", "operator", "re", "string", "struct", "textwrap", "threading"),
    *("thread", "token", "tokenize", "types", "typing", "unicodedata", "warnings", "weakref"),
    *("annotationlib", "py_warnings", "py_abc"),
    *("zoneinfo", "io.StringIO", "io.BytesIO", "os.cpu_count", "os.path", "os.PathLike"),
    *("os.name", "os.sep", "os.process_cpu_count", "os.sched_getaffinity"),
    *(*INTROSPECTION, "sys.exc_info", "sys.modules"),
    *("sys.byteorder", "sys.flags", "sys.float_info", "sys.maxsize", "sys.platform"),
    *("sys.version_info", "sys.implementation", "platform"),
}

_ARRAY_ATTRIBUTES = """
T mT all any argmax argmin argpartition argsort astype base byteswap choose clip compress conj
conjugate copy cumprod cumsum data device diagonal dot dtype dumps fill flags flat flatten getfield
imag item itemset itemsize max mean min nbytes ndim newbyteorder nonzero partition prod ptp put
ravel real repeat reshape resize round searchsorted setfield setflags shape size sort squeeze std
strides sum swapaxes take to_device tobytes tolist tostring trace transpose var view
"""

# Attributes of otherwise harmless objects that lead outside.
IMPURE_ATTRIBUTES = {
    *(name for name in dir(np.ndarray) if name[0] != "_" and name not in _ARRAY_ATTRIBUTES.split()),
    *("__globals__", "__closure__", "__subclasses__", "__builtins__", "__array_interface__"),
    *("f_back", "f_globals", "tb_frame", "gi_frame", "cache_clear", "cache_info"),
}
REFLECTING_ATTRIBUTES = {"__dict__", "__getattribute__", "__setattr__", "__getstate__"}
REFLECTING_MODULES = ("copy", "dataclasses", "inspect")  # whose functions read all of an argument

# What SciPy looks for on the functions and objects that it is given.
READ_BY_SCIPY = ("terminal", "direction", "shape", "dtype")

# Text and methods by which NumPy's and pandas' compiled code reads the clock.
CLOCK_WORDS = {"now", "today", "utcnow"}
