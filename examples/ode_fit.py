"""Fit an epidemic to daily counts of the sick, with standard errors, through `solve_ivp`.

`simulate` is ordinary SciPy, and knows nothing of differentiation. The counts are simulated from
known rates, so the estimates can be compared with the truth.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import integrate, optimize
from tqdm import tqdm

import autodiff as ad

NAMES = ("contact rate", "recovery rate", "first cases", "contacts kept")
TRUTH = np.array([0.5, 0.15, 8.0, 0.35])
PEOPLE, CLOSURE, DAYS = 20_000, 15, np.arange(1.0, 61)


def sir(t, y, contact, recovery, kept):
    healthy, sick = y
    if t > CLOSURE:  # the schools close
        contact = contact * kept
    infections = contact * healthy * sick / PEOPLE
    return [-infections, infections - recovery * sick]


def simulate(theta):
    """The number of the sick on each day, from the parameters' logarithms."""
    contact, recovery, first, kept = np.exp(theta)
    start, args = [PEOPLE - first, first], (contact, recovery, kept)
    return integrate.solve_ivp(sir, (0, DAYS[-1]), start, t_eval=DAYS, args=args, rtol=1e-8).y[1]


def negative_log_likelihood(theta, counts):
    """The counts are Poisson-distributed."""
    sick = simulate(theta)
    return np.sum(sick - counts - counts * np.log(sick / counts))


def observe(seed=0):
    return np.random.default_rng(seed).poisson(simulate(np.log(TRUTH))).astype(float)


def fit(counts):
    """The parameters' logarithms, and their covariance."""
    with tqdm(desc="fitting", unit=" steps") as bar:

        def show(intermediate_result):
            bar.set_postfix(loss=f"{intermediate_result.fun:.2f}", refresh=False)
            bar.update()

        result = optimize.minimize(
            ad.jit(ad.value_and_grad(negative_log_likelihood)),
            np.log([0.4, 0.2, 5.0, 0.5]),
            args=(counts,),
            jac=True,
            method="L-BFGS-B",
            callback=show,
            tol=1e-7,
        )
    if not result.success:
        raise RuntimeError(result.message)
    return result.x, np.linalg.inv(ad.hessian(negative_log_likelihood)(result.x, counts))


def plot(theta, covariance, counts):
    figure = Figure(figsize=(10, 4), layout="constrained")
    curve, estimates = figure.subplots(1, 2, width_ratios=[3, 2])
    sick, slopes = simulate(theta), ad.jacobian(simulate)(theta)
    spread = 1.96 * np.sqrt(np.sum(slopes @ covariance * slopes, axis=1) + sick)
    curve.fill_between(DAYS, sick - spread, sick + spread, color="moccasin", label="95% of counts")
    curve.plot(DAYS, sick, color="darkorange", label="fit")
    curve.scatter(DAYS, counts, s=8, zorder=3, label="counts")
    curve.axvline(CLOSURE, color="gray", linewidth=1, label="schools close")
    curve.set(title="An epidemic", xlabel="day", ylabel="people who are sick")
    curve.legend()

    errors = 196 * np.sqrt(np.diag(covariance))
    estimates.axvline(0, color="gray", linewidth=1)
    estimates.errorbar(100 * (theta - np.log(TRUTH)), NAMES, xerr=errors, fmt="o", capsize=3)
    estimates.invert_yaxis()
    estimates.set(title="Estimates with 95% intervals", xlabel="distance from the truth, %")
    return figure


def main(picture):
    counts = observe()
    theta, covariance = fit(counts)
    print(f"{'parameter':<14} {'truth':>7} {'estimate':>9} {'std. error':>11}")
    errors = np.exp(theta) * np.sqrt(np.diag(covariance))
    for name, truth, estimate, error in zip(NAMES, TRUTH, np.exp(theta), errors):
        print(f"{name:<14} {truth:7.3f} {estimate:9.4f} {error:11.4f}")
    plot(theta, covariance, counts).savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", default="ode_fit.png")
    main(parser.parse_args().picture)
