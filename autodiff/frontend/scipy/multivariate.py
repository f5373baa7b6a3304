"""The multivariate normal and Dirichlet distributions."""

import math
from typing import Any

import numpy as np
import scipy.special as sc
import scipy.stats

from gradients.arrays import Array

from ...core.tracer import is_batched, is_live, live, peek
from .calls import double, replaces, unsupported
from .linalg import solve_triangular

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
        if allow_singular and not is_batched(cov):
            spectrum = np.linalg.eigvalsh(cov)
            if spectrum[0] <= _SINGULAR * spectrum[-1]:
                unsupported("multivariate_normal", "a singular cov", "add a small diagonal to it.")
        self.cov, self._factor = cov + 0, np.linalg.cholesky(cov)
        self._log_det = 2 * np.sum(np.log(np.diagonal(self._factor)))

    def logpdf(self, x: Any) -> Array:
        x = double(x)
        gaps = (x[..., None] if self.dim == 1 and x.ndim < 2 else x) - self.mean
        columns = gaps.reshape(-1, self.dim).T
        whitened = solve_triangular(self._factor, columns, lower=True, check_finite=False)
        squares = np.sum(whitened * whitened, axis=0).reshape(gaps.shape[:-1])
        return -0.5 * (np.squeeze(squares) + (self.dim * LOG_TWO_PI + self._log_det))

    def pdf(self, x: Any) -> Array:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Array:
        return 0.5 * (self.dim * (LOG_TWO_PI + 1) + self._log_det)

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
    if peek(x) is not None and peek(alpha) is not None:
        self.logpdf(peek(x), peek(alpha))  # raises for a point outside the simplex
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    normaliser = sc.gammaln(np.sum(alpha)) - np.sum(sc.gammaln(alpha))
    return np.squeeze(np.sum(sc.xlogy(alpha - 1, x.T), axis=-1).T) + normaliser


@replaces(MODULE, "dirichlet_gen.pdf")
def _dirichlet_pdf(self: Any, x: Any, alpha: Any) -> Array:
    return np.exp(_dirichlet_logpdf(self, x, alpha))
