"""Special points, far tails and refusals, against mpmath and closed forms."""

import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from scipy import interpolate, linalg, ndimage, optimize, sparse, stats
from scipy import special as sc
from scipy.spatial import distance

import autodiff as ad

FACTORS = sparse.linalg.splu(sparse.eye_array(2).tocsc())


def student(df, t):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    return tail if t < 0 else -tail  # up to a constant


def faddeeva(x, y=0):
    z = mp.mpc(x, y)
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def voigt(x, sigma, gamma):
    width = mp.sqrt(2) * sigma
    return faddeeva(x / width, gamma / width).real / width / mp.sqrt(mp.pi)


POINTS = [
    (sc.expit, lambda x: 1 / (1 + mp.exp(-x)), [(50,), (-700,)]),
    (sc.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [(-40,), (0,), (9,), (-300,)]),
    (sc.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [(6.9,), (7.1,), (1e4,), (-5,)]),
    (
        sc.dawsn,
        lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
        [(6.9,), (7.1,), (-300,), (1e9,)],
    ),
    (sc.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [(99,), (101,), (-1e9,)]),
    (sc.k1e, lambda x: mp.besselk(1, x) * mp.exp(x), [(1e4,), (1e9,)]),
    (lambda x: sc.ive(7.5, x), lambda x: mp.besseli(7.5, x) * mp.exp(-x), [(330,), (1e8,)]),
    (lambda x: sc.kve(2.5, x), lambda x: mp.besselk(2.5, x) * mp.exp(x), [(130,), (1e8,)]),
    (lambda x: sc.wofz(x + 0j).imag, lambda x: faddeeva(x).imag, [(1e6,)]),
    (lambda x: sc.wofz(x + 0j).real, lambda x: mp.exp(-x * x), [(9,)]),
    (lambda x, y: sc.wofz(x + 1j * y).imag, lambda *z: faddeeva(*z).imag, [(1e4, -1), (3, -8)]),
    (sc.voigt_profile, voigt, [(1, 1e-5, 0.5), (1, 0.011, 0.5), (1, 0.012, 0.5), (1e4, 1, 0.5)]),
    (sc.wrightomega, lambda x: mp.lambertw(mp.exp(x)), [(1e9,), (-30,)]),
    (sc.pseudo_huber, lambda d, r: d * (mp.hypot(d, r) - d), [(1.5, 1e9), (1e-9, 2)]),
    (lambda x: sc.inv_boxcox1p(x, 0), mp.expm1, [(-50,)]),
    (lambda x: sc.logsumexp([x, 0]), lambda x: mp.log(1 + mp.exp(x)), [(50,), (0,)]),
    (lambda x: sc.softmax([x, 0])[0], lambda x: 1 / (1 + mp.exp(-x)), [(50,)]),
    (lambda x: sc.log_softmax([x, 0])[0], lambda x: -mp.log(1 + mp.exp(-x)), [(50,), (0,)]),
    (sc.rgamma, mp.rgamma, [(0,), (-3,), (-2.5,), (20,)]),
    (sc.psi, mp.digamma, [(-2.5,), (1e-5,), (1e8,)]),
    (sc.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [(-0.5,), (1e9,)]),
    (sc.betaln, lambda a, b: mp.log(mp.beta(a, b)), [(1e9, 0.5), (1200, 3), (1e-3, 2)]),
    (sc.binom, mp.binomial, [(2, 5), (7.5, 3), (2, 3)]),
    (sc.exprel, lambda x: mp.hyp1f1(1, 2, x), [(0,), (1e-9,), (1.6,), (-50,)]),
    (sc.boxcox, lambda x, p: mp.log(x) * mp.hyp1f1(1, 2, p * mp.log(x)), [(3, 0), (0.2, 1e-9)]),
    (sc.j1, mp.j1, [(0,), (1e-8,), (0.26,)]),
    (sc.i1, lambda x: mp.besseli(1, x), [(0,), (0.2,)]),
    (sc.i1e, lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [(-0.1,), (3,), (1e7,)]),
    (sc.ellipk, mp.ellipk, [(0,), (-5,), (0.999,)]),
    (
        sc.gammainc,
        lambda a, x: mp.gammainc(a, 0, x, regularized=True),
        [(0.01, 0.02), (0.05, 1e-9), (0.3, 8), (5, 5), (500, 480), (40, 1), (1, 1)],
    ),
    (sc.gammaincc, lambda a, x: mp.gammainc(a, x, regularized=True), [(3, 200), (0.01, 3)]),
    (
        sc.betainc,
        lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
        [(0.1, 0.2, 0.5), (300, 200, 0.58), (2, 3, 1e-8), (0.5, 50, 0.1), (0.05, 4, 0.001)],
    ),
    (sc.stdtr, student, [(0.3, 2), (3, -1e4), (400, 1.5), (5, -0.01)]),
]


@pytest.mark.parametrize(
    ("function", "reference", "point"),
    [
        pytest.param(function, reference, point, id=f"{function.__name__}{point}")
        for function, reference, points in POINTS
        for point in points
    ],
)
def test_first_and_second_derivatives(function, reference, point):
    f, x = lambda x: function(*x), np.array(point, float)
    gradient, hessian, unit = ad.grad(f)(x), ad.hessian(f)(x), np.eye(len(x), dtype=int)
    with mp.workdps(50):
        exact = lambda orders: float(mp.diff(reference, x.tolist(), orders.tolist()))
        np.testing.assert_allclose(gradient, [exact(i) for i in unit], rtol=1e-9, atol=1e-300)
        want = np.array([[exact(i + j) for j in unit] for i in unit])
    np.testing.assert_allclose(hessian, want, rtol=1e-7, atol=1e-15 * np.max(np.abs(want)) + 1e-40)


def test_zero_weights_contribute_nothing():
    assert ad.grad(lambda y: sc.xlogy(0, y) + sc.xlog1py(0, y - 1) + sc.rel_entr(0, y))(0.0) == 0
    assert ad.grad(lambda mean: stats.poisson.logpmf(0, mean))(0.0) == -1
    assert ad.grad(lambda p: stats.binom.pmf(1, 5, p))(0.0) == pytest.approx(5)


def test_ends_of_the_incomplete_functions():
    assert (
        ad.grad(lambda a: np.sum(sc.gammainc(a, [0, np.inf]) + sc.betainc(a, a, [0, 1])))(2.0) == 0
    )
    assert ad.grad(lambda df: np.sum(stats.t.cdf([-np.inf, np.inf], df)))(3.0) == 0


def test_logsumexp_of_impossible_events():
    def f(x):
        return sc.logsumexp(sc.logsumexp(x + np.array([[-np.inf], [1000]]), axis=1))

    np.testing.assert_allclose(ad.grad(f)(np.zeros(2)), [0.5, 0.5])


def test_points_outside_the_support_spoil_no_other():
    f = lambda a: np.sum(stats.gamma.pdf([-1, 0, 2], a) + stats.lognorm.pdf([-1, 0, 2], a))
    inside = lambda a: stats.gamma.pdf(2, a) + stats.lognorm.pdf(2, a)
    assert ad.grad(f)(2.5) == pytest.approx(ad.grad(inside)(2.5))


def test_kernel_matrix_with_zero_distances():
    x = np.array([[0.0, 1.0], [0.0, 1.0], [2.0, 0.5]])
    squared = lambda x: np.sum(np.exp(-distance.cdist(x, x, "sqeuclidean")))
    f = lambda x: np.sum(np.exp(-(distance.cdist(x, x) ** 2)))
    np.testing.assert_allclose(ad.grad(f)(x), ad.grad(squared)(x))


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_expm_of_a_defective_matrix_for_any_size_of_gradient(scale):
    a, weights = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 2.0], [3.0, 4.0]])
    gradient = ad.grad(lambda a: scale * np.sum(weights * linalg.expm(a)))(a)
    np.testing.assert_allclose(gradient / scale, linalg.expm_frechet(a.T, weights)[1], rtol=1e-12)


def test_sqrtm_of_a_singular_matrix_has_no_finite_gradient():
    assert np.isnan(ad.grad(lambda a: np.trace(linalg.sqrtm(a)))(np.diag([1.0, 0.0]))).all()


def test_a_sparse_matrix_changed_after_use():
    matrix = sparse.csr_array(np.diag([1.0, 2.0]))

    def f(x):
        y = matrix @ x
        matrix.data[:] = 7
        return np.sum(y)

    np.testing.assert_array_equal(ad.grad(f)(np.ones(2)), [1, 2])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: sc.kv(x, 1.0), "no derivative in argument 1"),
        (lambda x: sc.polygamma(x, 1.0), "no derivative in its order"),
        (lambda x: sc.zeta(x + 1), "no derivative in its first argument"),
        (lambda x: sc.struve(0, x), "no gradient rule"),
        (lambda x: stats.poisson.pmf(x, 1.0), "no derivative in the count"),
        (lambda x: stats.binom.logpmf(1, x, 0.5), "no derivative in the integer `n`"),
        (lambda x: linalg.eigh(x * np.eye(2), np.eye(2), type=2), "`type=`"),
        (lambda x: linalg.qr(x * np.eye(2), pivoting=True), "`pivoting=`"),
        (lambda x: distance.cdist([[x]], [[1]], "hamming"), "hamming"),
        (lambda x: ndimage.grey_erosion(x * np.ones(3), structure=np.ones(2)), "`structure=`"),
        (lambda x: FACTORS.solve(x * np.ones(2)), "splu and factorized inside"),
        (lambda x: ndimage.fourier_shift(x * np.ones(3), 1), "docs/scipy.md"),
    ],
)
def test_refusals_name_the_line(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(2.0)
    assert __file__ in refusal.value.line


def test_scipy_is_never_imported_unasked():
    program = """
import sys, numpy as np, autodiff as ad
ad.grad(np.sin)(1.0)
assert "scipy" not in sys.modules
def f(x):
    from scipy.special import logsumexp, erf
    return logsumexp([erf(x), 0.0])
assert abs(ad.grad(f)(0.0) - np.pi ** -0.5) < 1e-12
assert not {"scipy.stats", "scipy.signal"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_solvers_still_run_on_constants_and_under_implicit_root():
    solve = lambda a: optimize.brentq(lambda z: z * z - a, 0, 3)
    line = lambda: optimize.curve_fit(lambda t, a: a * t, np.arange(3.0), [0, 2, 4])[0][0]
    f = lambda a: ad.implicit_root(lambda z, a: z * z - a, solve)(a) + a * solve(4.0) * line()
    for transform in (lambda f: f, ad.jit):
        assert transform(ad.grad(f))(4.0) == pytest.approx(4.25)


class Whitener:
    def __init__(self):
        self.root = linalg.cholesky


def test_a_function_that_an_object_took_before_the_trace():
    for _ in range(2):
        model = Whitener()
        f = ad.grad(lambda a, model=model: model.root(a * np.eye(2))[0, 0])
        assert f(4.0) == ad.jit(f, strict=True)(4.0) == 0.25
        assert model.root is linalg.cholesky


@pytest.mark.parametrize("f", [sc.logsumexp, sc.softmax, sc.log_softmax])
@pytest.mark.parametrize("x", [[0, -50], [np.inf, 0], [-np.inf, 0], [-np.inf] * 2, [np.nan, 1]])
def test_the_softmax_family_has_scipys_values(f, x):
    x = np.array(x, float)
    with np.errstate(all="ignore"):
        atol = 1e-16 * (f is sc.log_softmax)  # SciPy's rounds to 0
        np.testing.assert_allclose(ad.vjp(lambda x: f(x), x)[0], f(x), 1e-15, atol)


@pytest.mark.parametrize("columns", [2, 9])
@pytest.mark.parametrize("metric", ["euclidean", "minkowski"])
def test_a_distance_of_zero_hides_no_curvature(metric, columns):
    points = np.random.default_rng(0).normal(size=(3, columns))
    bell = lambda a, b: np.sum(np.exp(-(distance.cdist(a, b, metric) ** 2)))
    assert np.isnan(ad.hessian(bell)(points[:1], points)).any()
    squares = distance.cdist(points, points, "sqeuclidean")
    got = ad.hessian(lambda s: bell(s * points, s * points))(1.0)
    assert got == pytest.approx(np.sum((4 * squares**2 - 2 * squares) * np.exp(-squares)))


def test_right_angles_are_exact():
    value, slope = ad.value_and_grad(lambda x: sc.sindg(2 * x) + sc.cosdg(x))(90.0)
    assert value == 0 and slope == pytest.approx(-3 * np.pi / 180)


@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf", "ppf"])
@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_invalid_parameters_give_no_finite_slope(method, wrap):
    f = lambda p: getattr(stats.gumbel_r, method)(0.3, p[0], p[1])
    assert np.isnan(wrap(ad.grad(f))(np.array([0.0, -1.0]))).all()
    valid_only = lambda p: np.nansum(stats.gamma.logpdf(1.0, p))
    assert wrap(ad.grad(valid_only))(np.array([-1.0, 2.0]))[0] == 0


def test_pearson3_at_one_point():
    ad.check_gradients(lambda p: stats.pearson3.logpdf(0.3, *p), np.array([0.5, 0.1, 1.2]))
    with pytest.raises(ad.AutodiffError, match="skew of 0"):
        ad.grad(lambda skew: stats.pearson3.logpdf(0.3, skew))(0.0)


def test_a_least_squares_spline_checks_that_its_data_are_finite():
    x, knots = np.linspace(0, 1, 9), np.repeat([0.0, 1.0], 4)
    f = lambda y: np.sum(interpolate.make_lsq_spline(x, y, knots)(x))
    for function in f, ad.grad(f):
        with pytest.raises(ValueError, match="infs or"):
            function(np.where(x == 0.5, np.nan, x))
