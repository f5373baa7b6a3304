"""SciPy's functions with their options: the value against SciPy, the slope against differences."""

import itertools

import numpy as np
import optree
import pytest
import scipy
from samples import complex_, invertible, positive, positive_definite, real
from scipy import (
    fft,
    fftpack,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    sparse,
    spatial,
    stats,
)
from scipy import special as sc
from scipy.sparse import linalg as solvers
from scipy.spatial import distance

import autodiff as ad
from autodiff.frontend.scipy.spatial import METRICS


def agrees(f, *args):
    rng, step = np.random.default_rng(0), 1e-6

    def results(*args):
        leaves = optree.tree_leaves(f(*args))
        return [y for y in leaves if hasattr(y, "dtype") and y.dtype.kind in "fc"]

    def noise(x):
        real, imag = rng.uniform(-1, 1, (2, *np.shape(x)))
        return real + 1j * imag if np.iscomplexobj(x) else real

    want, (got, pullback) = results(*args), ad.vjp(results, *args)
    assert want
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11, strict=True)
    direction = [noise(x) for x in args]
    weights = [np.where(np.isfinite(y), noise(y), 0) for y in want]
    up, down = (results(*(x + h * v for x, v in zip(args, direction))) for h in (step, -step))
    changes = [np.nan_to_num(a) - np.nan_to_num(b) for a, b in zip(up, down)]
    slope = sum(np.vdot(w, change).real for w, change in zip(weights, changes)) / (2 * step)
    found = sum(np.vdot(g, v).real for g, v in zip(pullback(weights), direction))
    assert found == pytest.approx(slope, rel=2e-5, abs=1e-7)


CONTINUOUS = {
    (): "norm expon uniform laplace logistic cauchy halfnorm halfcauchy rayleigh gumbel_r gumbel_l",
    (2.3,): "t gamma chi2 lognorm weibull_min invgamma pareto exponnorm nakagami loggamma",
    (0.0,): "genextreme genpareto",
    (-0.3,): "genextreme genpareto",
    (0.3,): "genextreme genpareto",
    (1.7, 2.9): "beta f",
    (-0.4, 1.1): "truncnorm",
}
DISCRETE = {
    "poisson": lambda p: (5 * p,),
    "binom": lambda p: (7, p),
    "bernoulli": lambda p: (p,),
    "geom": lambda p: (p,),
    "nbinom": lambda p: (7 * p, p),
}


@pytest.mark.parametrize(
    ("name", "shapes"),
    [(name, shapes) for shapes in CONTINUOUS for name in CONTINUOUS[shapes].split()],
)
def test_continuous_distributions_inside_and_outside_their_support(name, shapes):
    family, x = getattr(stats, name), np.array([-2.1, 0.47, 0.9, 1.6, 2.9])
    for method in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"):
        agrees(lambda *p, m=method: getattr(family, m)(*p), x, *shapes, 0.2, 1.3)
    if name not in ("truncnorm", "exponnorm"):
        frozen = lambda *p: family(*p[:-2], loc=p[-2], scale=p[-1])
        agrees(lambda q, *p: (frozen(*p).ppf(q), frozen(*p).isf(q)), x[1:3], *shapes, 0.2, 1.3)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distributions(name):
    k = np.array([-1, 0, 1, 2.5, 3, 9])
    for method in ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf"):
        agrees(lambda p, m=method: getattr(getattr(stats, name)(*DISCRETE[name](p)), m)(k), 0.35)


def test_other_distributions():
    agrees(lambda *p: stats.skewnorm.logpdf(*p), real(3), 0.0)
    agrees(lambda *p: stats.vonmises.logpdf(*p), real(3), 1.3, 0.2)
    agrees(lambda *p: stats.betabinom.logpmf([0, 3], 5, *p), 1.3, 0.7)
    agrees(lambda mean: stats.norm.cdf([-np.inf, np.inf, 0], mean, mean), 1.3)
    agrees(lambda alpha: stats.dirichlet.logpdf([0.2, 0.3, 0.5], alpha), positive(3))
    agrees(lambda x: stats.dirichlet([1.0, 2.0, 3.0]).pdf(x), np.array([0.2, 0.3]))


def test_multivariate_student_and_multinomial():
    agrees(lambda *p: stats.multivariate_t.logpdf(*p), real(3, 2), real(2), np.eye(2), 4.0)
    agrees(lambda x: stats.multinomial.logpmf([[1, 2, 3], [1, 1, 1]], 6, sc.softmax(x)), real(3))


def test_a_users_distribution():
    class Triangle(stats.rv_continuous):
        def _pdf(self, x, power):
            return (power + 1) * x**power

    agrees(lambda *p: Triangle(a=0, b=1).logpdf(*p), np.array([0.4, 1.5]), 1.3)


@pytest.mark.parametrize("x", [real(2), real(1, 2), real(3, 4, 2)], ids=np.ndim)
@pytest.mark.parametrize("cov", [1.3, positive(2), positive_definite(2, 2)], ids=np.ndim)
def test_multivariate_normal(x, cov):
    family = stats.multivariate_normal
    agrees(lambda x, mean, cov: family.pdf(x, mean, cov, allow_singular=True), x, real(2), cov)
    agrees(lambda mean, cov: family(mean=mean, cov=cov).logpdf(x), real(2), cov)
    agrees(family([0.1, 0.2], cov).pdf, x)
    agrees(lambda x, variance: family.logpdf(x, 0.5, variance), x.ravel(), 1.2)


def test_summary_statistics():
    agrees(lambda a: (stats.skew(a), stats.kurtosis(a, 1), stats.zscore(a, ddof=1)), real(5, 4))
    agrees(lambda a: (stats.skew(a, None, False), stats.kurtosis(a, 0, False, False)), real(5, 4))
    agrees(lambda p, q: (stats.entropy(p), stats.entropy(p, q, 2), stats.gmean(p)), *positive(2, 4))


@pytest.mark.parametrize(
    "a", [invertible(4, 4), invertible(4, 4) + 0.2j * real(4, 4)], ids=np.iscomplexobj
)
def test_linear_systems(a):
    b = real(4, 2)
    for kind, lower in itertools.product(("gen", "sym", "her", "pos"), (False, True)):
        agrees(lambda a, b, o=(lower, False, False, True, kind): linalg.solve(a, b, *o), a, b)
    for trans, flag in itertools.product((0, 1, 2), (False, True)):
        agrees(lambda a, b, o=(trans, flag, flag): linalg.solve_triangular(a, b, *o), a, b[:, 0])
        agrees(lambda a, b, t=trans: linalg.lu_solve(linalg.lu_factor(a[[2, 0, 3, 1]]), b, t), a, b)
    for lower in (False, True):
        agrees(lambda a, low=lower: (linalg.cho_factor(a, low), linalg.cholesky(a, low)), a)
        agrees(lambda a, b, low=lower: linalg.cho_solve((a, low), b), a, b)
        agrees(lambda a, low=lower: linalg.eigh(a, lower=low, subset_by_index=(1, 2)), a)
        agrees(lambda a, low=lower: linalg.eigh(a, a @ a.conj().T, lower=low), a)
    agrees(lambda a: (linalg.inv(a), linalg.det(a), linalg.norm(a), linalg.lu(a[[2, 0, 3, 1]])), a)
    agrees(lambda a: (linalg.svd(a), linalg.svdvals(a), linalg.eigvalsh(a), linalg.eigvals(a)), a)
    agrees(lambda a: (linalg.qr(a), linalg.qr(a[:, :2], mode="r"), linalg.polar(a)), a)
    real_residue = lambda x, residue, *rest: (x, np.real(residue), *rest)  # complex in SciPy 1.18
    agrees(lambda a, b: real_residue(*linalg.lstsq(a[:, :2], b[:, 0])), a, b)
    agrees(lambda a, b: (linalg.lstsq(a, b)[0], linalg.pinv(a)), a, b)
    agrees(lambda a: (linalg.cosm(a), linalg.sinm(a), linalg.sqrtm(a), linalg.pinvh(a)), a)
    agrees(lambda a: linalg.solve_continuous_lyapunov(a, a.T), a)
    agrees(lambda a: [linalg.solve_discrete_lyapunov(a / 9, a, m) for m in (None, "bilinear")], a)
    agrees(lambda a: (linalg.toeplitz(a[0]), linalg.circulant(a[1]), linalg.hankel(*a[2:])), a)
    agrees(lambda a, b: (linalg.solve_toeplitz(a[0], b), linalg.khatri_rao(a, a)), a, b)
    agrees(lambda a, b: linalg.solveh_banded(a[:2] + [[6], [0]], b, lower=True), a, b)


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(name, kind):
    options = list(itertools.product((None, 3, 6), (None, "ortho", "forward"), (None, True, False)))
    transform = lambda x, n, norm, o: getattr(fft, name)(x, kind, n, 0, norm, orthogonalize=o)
    agrees(lambda x: [transform(x, *each) for each in options], real(4, 2))
    agrees(lambda x: getattr(fft, f"{name}n")(x, kind, (3, -1)), real(2, 4, 2))
    agrees(lambda x: [getattr(fftpack, name)(x, kind, norm=m) for m in (None, "ortho")], real(4))


def test_fourier_transforms():
    agrees(
        lambda x: (fft.fft(x, 5, 0), fft.irfftn(x), fft.ifft2(x), fft.fftn(x, [3])), complex_(3, 4)
    )
    agrees(
        lambda x: (fft.fftshift(fft.rfft(x, workers=2)), fftpack.fft2(x), fftpack.ifft(x)),
        real(3, 4),
    )


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shapes", [((4, 5), (2, 3)), ((3, 2), (4, 5)), ((4, 4), (1, 4))])
def test_convolution(mode, shapes):
    a, b = real(*shapes[0]), complex_(*shapes[1])
    for name, method in itertools.product(("convolve", "correlate"), ("auto", "direct", "fft")):
        agrees(lambda a, b, n=name, m=method: getattr(signal, n)(a, b, mode, m), a, b)
        agrees(lambda a, b, n=name, m=method: getattr(signal, n)(a[0], b[0], mode, m), a, b)
    agrees(lambda a, b: signal.oaconvolve(a[:1], b, mode, axes=1), a, b)
    for name, how in itertools.product(("convolve2d", "correlate2d"), ("fill", "wrap", "symm")):
        agrees(lambda a, b, n=name, how=how: getattr(signal, n)(a, b, mode, how, 0.5), a, b.real)


def test_filters_of_signals():
    (b, a), sos, x = signal.butter(3, 0.3), signal.butter(3, 0.3, output="sos"), real(20, 2)
    agrees(lambda b, a, x: (signal.lfilter(b, a, x, 0), signal.lfilter(b, 2.0, x)), b, a, x)
    for how in ("odd", "even", "constant", None):
        agrees(lambda b, a, x, how=how: signal.filtfilt(b, a, x, 0, how), b, a, x)
    agrees(lambda x, zi: signal.sosfilt(sos, x, 0, zi), x, real(2, 2, 2))
    agrees(
        lambda x: (signal.sosfiltfilt(sos, x.T), signal.hilbert(x, 7, 0), signal.hilbert(x.T)), x
    )
    agrees(lambda x: (signal.detrend(x, 0), signal.detrend(x, type="constant")), x)
    for length, mode in itertools.product((5, 6), ("interp", "mirror")):
        agrees(lambda x, n=length, m=mode: signal.savgol_filter(x, n, 2, 1, 0.5, 0, m), x)


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "grid-wrap"])
def test_filters_of_images(mode):
    x, edges = real(4, 5), {"mode": mode, "cval": 0.7}
    for name in ("convolve", "correlate"):
        agrees(
            lambda x, w, n=name: getattr(ndimage, n)(x, w, origin=(-1, 1), **edges), x, real(2, 3)
        )
        agrees(lambda x, w, n=name: getattr(ndimage, f"{n}1d")(x, w, 0, **edges), x, complex_(4))
    agrees(lambda x, s: ndimage.gaussian_filter(x, [s, 0.6], (2, 1), **edges), x, 1.3)
    agrees(lambda x: ndimage.gaussian_filter1d(x, 0.8, 0, 3, **edges), x)
    agrees(lambda x: ndimage.uniform_filter(x, (2, 3), origin=(0, 1), **edges), x)
    agrees(lambda x: [getattr(ndimage, n)(x, **edges) for n in ("sobel", "prewitt", "laplace")], x)
    agrees(lambda x: ndimage.gaussian_laplace(x, 0.7, **edges), x)
    agrees(lambda x: ndimage.gaussian_gradient_magnitude(x, 0.7, **edges), x)
    agrees(lambda x, at: ndimage.map_coordinates(x, at, order=1, **edges), x, 3 * real(2, 9) + 2)


@pytest.mark.parametrize("metric", METRICS)
def test_distances(metric):
    a, b = positive(5, 3), positive(2, 3)
    agrees(lambda a, b: (distance.cdist(a, b, metric), distance.pdist(a, metric)), a, b)
    if metric not in ("seuclidean", "mahalanobis", "jensenshannon"):
        agrees(lambda a, b: distance.cdist(a, b, metric, w=[1, 2, 3.0]), a, b)
        agrees(lambda a, b: np.copy(getattr(distance, metric)(a[0], b[0], w=[1, 2, 3.0])), a, b)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_distances_with_many_coordinates(metric):
    agrees(lambda a: (distance.cdist(a, a[:2], metric), distance.pdist(a, metric)), real(3, 9) + 5)


def test_distances_from_a_point_to_itself():
    agrees(lambda a: (distance.cdist(a, a), spatial.distance_matrix(a, a, 3)), real(3, 2))
    agrees(lambda a: distance.cdist(a, a, lambda u, v: u @ v), real(3, 2))


@pytest.mark.parametrize("n", [2, 3, 4, 5, 6])
def test_quadrature_and_splines(n):
    x, y, at = np.cumsum(positive(n)), real(2, n), np.array([[0.1, 1.01], [2.53, 9.7]])
    for rule in ("trapezoid", "cumulative_trapezoid", "simpson"):
        agrees(lambda y, x, r=rule: getattr(integrate, r)(y.T, x=x, axis=0), y, x)
        agrees(lambda y, dx, r=rule: getattr(integrate, r)(y, dx=dx), y, 0.3)

    def readings(spline, at):
        return spline(at), spline(at, 2), spline.derivative()(at), spline.integrate(0.2, at[1, 1])

    for ends in ("not-a-knot", "natural", "clamped", ((1, [1, 2]), (2, [3, 4])), "periodic"):
        closed = lambda y, e=ends: y[:, [*range(n - 1), 0]] if e == "periodic" else y
        spline = lambda x, y, e=ends, c=closed: interpolate.CubicSpline(x, c(y), 1, e)
        agrees(lambda x, y, at, s=spline: readings(s(x, y), at), x, y, at)
        agrees(lambda at, s=spline: readings(s(x, y), at), at)
    agrees(lambda x, y, at: readings(interpolate.PchipInterpolator(x, y.T), at), x, y, at)
    agrees(lambda x, y: interpolate.CubicHermiteSpline(x, *y, extrapolate=False)(at), x, y)
    for kind, fill in itertools.product(
        ("linear", "cubic")[: 1 + (n > 3)], ("extrapolate", (1, 2))
    ):
        line = lambda x, y, k=kind, f=fill: interpolate.interp1d(x[::-1], y, k, -1, True, False, f)
        agrees(lambda x, y, at, line=line: line(x, y)(at), x, y, at)
        agrees(lambda at, line=line: line(x, y)(at), at)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "lil", "bsr", "dok"])
def test_sparse_products(layout, kind):
    matrix = getattr(sparse, f"{layout}_{kind}")(np.triu(real(3, 4)))
    agrees(
        lambda x, y: (matrix @ x, matrix.dot(x[:, 0]), y @ matrix, matrix.T @ y),
        real(4, 2),
        real(3),
    )


def test_sparse_solves():
    matrix = sparse.csc_matrix(invertible(3, 3) + 1j * real(3, 3) / 4)
    agrees(lambda b: (solvers.spsolve(matrix, b), matrix * b), complex_(3, 1))
    agrees(lambda b: [solvers.splu(matrix).solve(b, trans) for trans in "NTH"], complex_(3))
    agrees(lambda b: solvers.spsolve_triangular(sparse.tril(matrix, format="csr"), b), real(3))
    agrees(lambda b: solvers.factorized(abs(matrix))(b), real(3))


def test_functions_that_are_no_ufuncs():
    agrees(lambda a: (sc.logsumexp([a[0], a[1]]), sc.logsumexp(a, keepdims=True)), real(3))
    agrees(lambda a, b: sc.logsumexp(a, b=b), real(3), np.array([0.0, 1.0, 2.0]))
    agrees(lambda x: (sc.jvp(1, x), sc.sinc(x), sc.legendre(3)(x), sc.comb(x + 3, 2)), real(3))


@pytest.mark.parametrize("k", [0, 1, 2, 3, 5])
def test_b_splines(k):
    x, y, at = np.cumsum(positive(7)), real(2, 7), np.array([[-0.3, 1.01], [2.53, 19.7]])
    made = interpolate.make_interp_spline(x, y, k, axis=1)
    if k:
        agrees(lambda at: [made(at, nu) for nu in range(k + 2)], at)
        fit = interpolate.UnivariateSpline(x, y[0], k=k, s=0.1)
        agrees(lambda at: [fit(at), fit(at, 1), fit(at, ext="zeros"), fit(at, ext=3)], at)
        agrees(lambda c, at: interpolate.splev(at, (made.t, c, k)), made.c[:, 0], at)
    agrees(lambda y: interpolate.make_interp_spline(x, y, k, axis=1)(at), y)
    for beyond in (True, False, "periodic"):
        agrees(lambda c, e=beyond: interpolate.BSpline(made.t, c, k, e)(at), made.c)


def test_splines_that_scipy_builds_from_traced_values():
    x, at = np.cumsum(positive(7)), np.array([1.01, 2.53])
    agrees(lambda y: interpolate.Akima1DInterpolator(x, y)(at), real(7))
    agrees(lambda y: interpolate.make_interp_spline(x, y, bc_type="natural")(at), real(7))


@pytest.mark.parametrize("fill", [None, 2.0])
def test_interpolation_on_a_grid(fill):
    grid, at = (np.array([-1.0, 0.1, 1.0]), np.linspace(1, -1, 4)), real(5, 2)
    make = lambda values: interpolate.RegularGridInterpolator(grid, values, "linear", False, fill)
    made = make(real(3, 4))
    agrees(lambda at: (made(at), made(at[0]), made((at[:, :1], at[:, 1]))), at)
    agrees(lambda values: make(values)(at), real(3, 4, 2))
    agrees(lambda v, at: interpolate.interpn(grid, v, np.sin(at)), real(3, 4), at)


def test_correlation_and_assignment():
    agrees(lambda x: tuple(stats.pearsonr(x, np.arange(6) ** 2)), real(6))
    agrees(lambda cost: cost[optimize.linear_sum_assignment(cost)], real(3, 3))


EXTENSIONS = ("constant", "grid-constant", "nearest", "reflect", "mirror", "grid-wrap", "wrap")


@pytest.mark.parametrize("mode", EXTENSIONS)
def test_images_between_their_samples(mode):
    image, at = real(30, 31), 14 + 25 * real(2, 40)
    for order in range(6):
        options = {"order": order, "mode": mode, "cval": 0.3}
        agrees(lambda x, at: ndimage.map_coordinates(x, at, **options), image[:, 1], at[:1])  # noqa: B023
    for options in ({"mode": mode, "order": 1}, {"mode": mode}):
        agrees(lambda x, s: ndimage.shift(x, s, **options), image, 3 * real(2))  # noqa: B023
        agrees(lambda x: ndimage.zoom(x, (0.7, 1.2), **options), image)  # noqa: B023
    agrees(lambda x, a: ndimage.affine_transform(x, a, 1.3, mode=mode), image, real(2, 2))


def test_turned_and_filtered_images():
    image = real(26, 27)
    agrees(lambda x: ndimage.rotate(x, 25), image)
    agrees(lambda x: ndimage.zoom(x, 0.6, mode="reflect", order=1, grid_mode=True), image)
    agrees(lambda x: ndimage.spline_filter(x, 4), image[:4, :5])
    agrees(lambda x: ndimage.median_filter(x, (2, 3), mode="constant", cval=0.1), image)
    agrees(lambda x: ndimage.percentile_filter(x, 30, 3) + ndimage.maximum_filter1d(x, 4), image)
    agrees(
        lambda x: ndimage.grey_opening(x, footprint=np.eye(3)) + ndimage.minimum_filter(x, 3), image
    )
    agrees(lambda x: signal.medfilt(x, 5), image[0])


def test_rates_peaks_and_short_time_spectra():
    agrees(lambda h, x: signal.upfirdn(h, x, 3, 2, 0, "edge"), real(7), real(6, 2))
    agrees(lambda x: signal.resample_poly(x, 2, 3), real(2, 11).T)
    agrees(lambda x: x[signal.find_peaks(x)[0]], real(12))
    agrees(lambda x: signal.stft(x, nperseg=4)[2], real(12))


def test_statistics_that_scipy_writes_in_python():
    agrees(lambda x: (stats.jarque_bera(x)[0], stats.skew(x, keepdims=True)), real(9))
    agrees(lambda x, y: tuple(stats.f_oneway(x, y)), real(5), real(6))


def test_kernel_densities():
    fixed = stats.gaussian_kde(real(2, 9))
    agrees(lambda x: (fixed(x), fixed.logpdf(x[:, 0]), fixed.pdf(x)), real(2, 3))
    agrees(
        lambda x, w, h: stats.gaussian_kde(x, h[()], w)([0, 1]), real(6), positive(6), positive()
    )


@pytest.mark.parametrize("kind", ["nearest", "nearest-up", "previous", "next", "zero", 2, 5])
def test_each_kind_of_interp1d(kind):
    x, y, options = np.arange(7.0), real(2, 7), {"fill_value": 9.0, "bounds_error": False}
    agrees(lambda y: interpolate.interp1d(x, y, kind, **options)([-1, 0, 0.5, 2, 3.7, 6]), y)
    table = interpolate.interp1d(x, y, kind, **options)
    agrees(lambda at: table(at) * at, 6 * positive(3) / 3)


def test_fitpack_through_traced_values():
    x, y, at = np.linspace(0, 2, 7) ** 1.5, np.linspace(0, 1, 6), positive(3) / 3
    agrees(lambda z, at: interpolate.splev(at, interpolate.splrep(x, z, k=2)), real(7), at)
    agrees(lambda z: interpolate.InterpolatedUnivariateSpline(x, z).derivative()(at), real(7))
    agrees(lambda z: interpolate.UnivariateSpline(x, z, s=0)(at, 1), real(7))
    agrees(
        lambda z, w: interpolate.make_lsq_spline(x, z, [0, 0, 1, 3, 3], 1, w)(at),
        real(7),
        positive(7),
    )
    agrees(lambda z: interpolate.RectBivariateSpline(x, y, z, ky=2)(x[1:] - 0.1, y, 1), real(7, 6))
    table = interpolate.RectBivariateSpline(x, y, real(7, 6))
    agrees(lambda a, b: table.ev(a, b), at, np.array([-0.5, 0.3, 1.2]))
    cubic = interpolate.RegularGridInterpolator((x, y), real(7, 6, 2), "cubic", False, 3.0)
    agrees(lambda at: cubic(at), np.array([[0.4, 0.3], [1.0, 2.0]]))
    with pytest.raises(ad.AutodiffError, match="s=0"):
        ad.grad(lambda z: interpolate.UnivariateSpline(x, z)(1.0))(real(7))


def test_scattered_points():
    points, at = real(12, 2), np.vstack([real(3, 2) / 4, [9, 9]])
    agrees(lambda p, z, at: interpolate.griddata(p, z, at, fill_value=2), points, real(12, 3), at)
    agrees(lambda z: interpolate.griddata(tuple(points.T), z, tuple(at.T), "nearest"), real(12))
    table, tree = interpolate.LinearNDInterpolator(points, real(12), 0), spatial.KDTree(points)
    agrees(lambda at: table(at[:, 0], at[:, 1]), at)
    agrees(lambda at: (np.float64(1) * tree.query(at[0])[0], tree.query(at, 2, p=1)[0]), at)


has_twins = pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="it is all compiled code"
)


@has_twins
@pytest.mark.parametrize("kernel", ["thin_plate_spline", "cubic", "gaussian"])
def test_radial_basis_functions(kernel):
    def f(points, values, at, epsilon, smoothing):
        return interpolate.RBFInterpolator(points, values, None, smoothing, kernel, epsilon)(at)

    agrees(f, real(7, 2), real(7), real(3, 2), positive(), positive(7))


@has_twins
def test_rotations():
    turn, points = spatial.transform.Rotation, real(4, 3)
    fixed = turn.from_euler("xz", [0.3, 0.4])
    for v in (real(3), np.zeros(3)):
        agrees(lambda v, x: (fixed * turn.from_rotvec(v).inv()).apply(x), v, points)
        agrees(lambda v: (turn.from_euler("ZYX", v).as_rotvec(), turn.from_mrp(v).as_quat()), v)
    agrees(
        lambda q: (turn.from_quat(q).as_euler("zyx"), turn.from_quat(q).mean().as_matrix()),
        real(3, 4),
    )
    for matrix in (fixed.as_matrix(), invertible(3, 3)):
        agrees(lambda m: turn.from_matrix(m).as_rotvec(), matrix)
    agrees(lambda x: turn.align_vectors(x, points)[0].as_matrix(), real(4, 3))
    path = spatial.transform.Slerp([0, 3], turn.from_rotvec(real(2, 3)))
    agrees(lambda t: path(t).as_matrix(), positive(2))
    agrees(
        lambda v: spatial.transform.RigidTransform.from_exp_coords(v).inv().apply(points), real(6)
    )


@has_twins
def test_rotations_under_vmap():
    turn, vectors = spatial.transform.Rotation, real(4, 3) / 2
    f = lambda v: turn.from_matrix(turn.from_rotvec(v).as_matrix()).as_euler("xyz")
    np.testing.assert_allclose(ad.vmap(f)(vectors), f(vectors))


@has_twins
def test_a_rotations_curvature_at_the_identity():
    x, y = real(3), real(3)
    f = lambda v: spatial.transform.Rotation.from_rotvec(v).apply(x) @ y
    want = (np.outer(x, y) + np.outer(y, x)) / 2 - x @ y * np.eye(3)
    np.testing.assert_allclose(ad.jit(ad.hessian(f), strict=True)(np.zeros(3)), want, atol=1e-14)
