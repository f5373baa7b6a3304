"""The multivariate normal, Student, Dirichlet and multinomial distributions, and `gaussian_kde`."""

import math
from typing import Any

import numpy as np
import scipy.special as sc
import scipy.stats

from gradients.arrays import Array
from gradients.steps import stop_gradient

from ...core.tracer import is_batched, is_live, live
from .calls import double, replaces, require_constant, unsupported
from .linalg import solve_triangular
from .spatial import cdist
from .validation import checked_by, require_finite

MODULE = "scipy.stats._multivariate"
LOG_TWO_PI = math.log(2 * math.pi)
_SINGULAR = 1e6 * float(np.finfo(float).eps)  # SciPy's bound on the ratio of eigenvalues


class MultivariateNormal:
    """A frozen `multivariate_normal` whose parameters are traced."""

    def __init__(self, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> None:
        if isinstance(cov, scipy.stats.Covariance):
            cov = cov.covariance
        cov = double(1 if cov is None else cov)
        self.mean = np.zeros(cov.shape[:1] or 1) if mean is None else np.ravel(double(mean)) + 0
        self.dim = self.mean.size
        if cov.ndim < 2 or cov.size == self.dim == 1:
            cov = np.eye(self.dim) * np.ravel(cov)
        if cov.shape != (self.dim, self.dim):
            raise ValueError(f"a mean of length {self.dim} does not fit a cov of shape {cov.shape}")
        require_finite(cov)
        if allow_singular and not is_batched(cov):
            spectrum = np.linalg.eigvalsh(cov)
            if spectrum[0] <= _SINGULAR * spectrum[-1]:
                unsupported("multivariate_normal", "a singular cov", "add a small diagonal to it.")
        self.cov, self._factor = cov + 0, np.linalg.cholesky(cov)
        self.log_det = 2 * np.sum(np.log(np.diagonal(self._factor)))

    def squared_distance(self, x: Any) -> Array:
        """Mahalanobis's, from the mean to each point along the last axis."""
        x = double(x)
        gaps = (x[..., None] if self.dim == 1 and x.ndim < 2 else x) - self.mean
        columns = gaps.reshape(-1, self.dim).T
        whitened = solve_triangular(self._factor, columns, lower=True, check_finite=False)
        squares = np.sum(whitened * whitened, axis=0).reshape(gaps.shape[:-1])
        return np.squeeze(squares)

    def logpdf(self, x: Any) -> Array:
        return -0.5 * (self.squared_distance(x) + (self.dim * LOG_TWO_PI + self.log_det))

    def pdf(self, x: Any) -> Array:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Array:
        return 0.5 * (self.dim * (LOG_TWO_PI + 1) + self.log_det)

    def __getattr__(self, name: str) -> Any:
        """Anything else is SciPy's, which takes the parameters only once they are plain."""
        if name not in ("cdf", "logcdf", "rvs", "marginal", "cov_object"):
            raise AttributeError(name)
        if is_live(self.mean) or is_live(self.cov):
            unsupported("multivariate_normal", f"`{name}`", "pass ad.stop_gradient(parameter).")
        return getattr(scipy.stats.multivariate_normal(live(self.mean), live(self.cov)), name)


@replaces(MODULE, "multivariate_normal_gen.__call__")
def _freeze(self: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return MultivariateNormal(mean, cov, allow_singular)


@replaces(MODULE, "multivariate_normal_gen.logpdf")
def _logpdf(self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return MultivariateNormal(mean, cov, allow_singular).logpdf(x)


@replaces(MODULE, "multivariate_normal_gen.pdf")
def _pdf(self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Array:
    return MultivariateNormal(mean, cov, allow_singular).pdf(x)


@replaces(MODULE, "multivariate_normal_gen.entropy")
def _entropy(self: Any, mean: Any = None, cov: Any = 1) -> Array:
    return MultivariateNormal(mean, cov).entropy()


@replaces(MODULE, "multivariate_normal_frozen.logpdf")
def _frozen_logpdf(self: Any, x: Any) -> Array:
    return MultivariateNormal(self.mean, self.cov, self.allow_singular).logpdf(x)


@replaces(MODULE, "dirichlet_gen.logpdf")
def _dirichlet_logpdf(self: Any, x: Any, alpha: Any) -> Array:
    x, alpha = double(x), double(alpha)
    checked_by(self.logpdf, x, alpha)  # raises for a point outside the simplex
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    normaliser = sc.gammaln(np.sum(alpha)) - np.sum(sc.gammaln(alpha))
    return np.squeeze(np.sum(sc.xlogy(alpha - 1, x.T), axis=-1).T) + normaliser


@replaces(MODULE, "dirichlet_gen.pdf")
def _dirichlet_pdf(self: Any, x: Any, alpha: Any) -> Array:
    return np.exp(_dirichlet_logpdf(self, x, alpha))


@replaces(MODULE, "multivariate_t_gen.logpdf")
def _student_logpdf(self: Any, x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Array:
    normal, df = MultivariateNormal(loc, shape), double(df)
    squares, half = normal.squared_distance(x), normal.dim / 2
    with np.errstate(invalid="ignore"):
        normaliser = sc.gammaln(half) - sc.betaln(df / 2, half) - half * np.log(math.pi * df)
        student = normaliser - (df / 2 + half) * np.log1p(squares / df)
    gaussian = -0.5 * squares - half * LOG_TWO_PI
    return np.where(np.isinf(df), gaussian, student) - normal.log_det / 2


@replaces(MODULE, "multinomial_gen.logpmf")
def _multinomial_logpmf(self: Any, x: Any, n: Any, p: Any) -> Array:
    x, n, p = double(x), double(n), double(p)
    require_constant("multinomial.logpmf", "the counts", x, n)
    # As in SciPy, the last probability is what the others leave, unless that is only rounding.
    excess = np.sum(p, axis=-1, keepdims=True) - 1
    excess = excess - stop_gradient(np.where(np.abs(excess) < 1e-15, excess, 0))
    p = np.concatenate([p[..., :-1], p[..., -1:] - excess], axis=-1)
    result = sc.gammaln(n + 1) + np.sum(sc.xlogy(x, p) - sc.gammaln(x + 1), axis=-1)
    is_possible = np.all(x >= 0, axis=-1) & (np.sum(x, axis=-1) == n)
    return np.where(np.all(p >= 0, axis=-1), np.where(is_possible, result, -np.inf), np.nan)[()]


@replaces("scipy.stats", "gaussian_kde.logpdf", reads=("dataset", "weights", "cho_cov"))
def _estimated_logpdf(self: Any, x: Any) -> Array:
    points = np.atleast_2d(double(x))
    points = points.T if points.shape == (1, self.d) else points
    if len(points) != self.d:
        raise ValueError(f"points have dimension {len(points)}, dataset has dimension {self.d}")
    ours, theirs = (solve_triangular(self.cho_cov, y, lower=True).T for y in (points, self.dataset))
    exponents = -0.5 * (cdist(ours, theirs, "sqeuclidean") + self.log_det)
    return sc.logsumexp(exponents, axis=1, b=self.weights)


@replaces(
    "scipy.stats",
    "gaussian_kde.evaluate",
    "gaussian_kde.__call__",
    reads=("dataset", "weights", "cho_cov"),
)
def _estimated_pdf(self: Any, points: Any) -> Array:
    return np.exp(_estimated_logpdf(self, points))
