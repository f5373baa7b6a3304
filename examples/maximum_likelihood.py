"""Fit a gamma regression to scikit-learn's diabetes data, with standard errors from the Hessian.

The response is each of 442 patients' disease progression after one year (Efron et al., 2004).
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, special, stats
from sklearn.datasets import load_diabetes

import autodiff as ad


def negative_log_likelihood(theta, x, y):
    """`y` is gamma-distributed, with mean `exp(x @ theta[:-1])` and shape `exp(theta[-1])`."""
    shape = np.exp(theta[-1])
    rate = shape * np.exp(-(x @ theta[:-1]))
    log_density = shape * np.log(rate) + (shape - 1) * np.log(y) - rate * y - special.gammaln(shape)
    return -np.sum(log_density)


def load():
    """The parameters' names, an intercept beside the standardised predictors, and the response."""
    data = load_diabetes(scaled=False)
    x = np.column_stack([np.ones(len(data.data)), stats.zscore(data.data)])
    return ["intercept", *data.feature_names, "log shape"], x, data.target


def fit(x, y):
    """The estimates and their standard errors."""
    start = np.zeros(x.shape[1] + 1)
    start[0] = np.log(y.mean())
    hessian = ad.hessian(negative_log_likelihood)
    result = optimize.minimize(
        ad.value_and_grad(negative_log_likelihood),
        start,
        args=(x, y),
        jac=True,
        hess=hessian,
        method="trust-exact",
    )
    if not result.success:
        raise RuntimeError(result.message)
    covariance = np.linalg.inv(hessian(result.x, x, y))
    return result.x, np.sqrt(np.diag(covariance))


def plot(names, theta, errors, x, y):
    figure = Figure(figsize=(10, 4), layout="constrained")
    effects, fitted = figure.subplots(1, 2)
    effects.axvline(0, color="gray", linewidth=1)
    effects.errorbar(theta[1:-1], names[1:-1], xerr=1.96 * errors[1:-1], fmt="o", capsize=3)
    effects.invert_yaxis()
    effects.set(title="Effects with 95% intervals", xlabel="change in log mean per std. deviation")

    mean, shape = np.exp(x @ theta[:-1]), np.exp(theta[-1])
    ends = np.array([mean.min(), mean.max()])
    band = stats.gamma.interval(0.9, shape, scale=ends / shape)
    fitted.fill_between(ends, *band, color="moccasin", label="90% of the fitted distribution")
    fitted.plot(ends, ends, color="darkorange")
    fitted.scatter(mean, y, s=8, label="patients")
    fitted.set(title="Disease progression", xlabel="fitted mean", ylabel="observed")
    fitted.legend(loc="upper left")
    return figure


def main(picture):
    names, x, y = load()
    theta, errors = fit(x, y)
    print(f"{'parameter':<10} {'estimate':>9} {'std. error':>11}")
    for name, estimate, error in zip(names, theta, errors):
        print(f"{name:<10} {estimate:9.4f} {error:11.4f}")
    plot(names, theta, errors, x, y).savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", default="maximum_likelihood.png")
    main(parser.parse_args().picture)
