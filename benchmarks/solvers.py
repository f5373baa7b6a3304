"""Fitting ODEs through `solve_ivp`: value and gradient beside one plain solve, and Diffrax.

Run: python -m benchmarks.solvers [--cpu-time]. Diffrax is left out if it is not installed.
Targets: under jit at most 2 plain solves, with one recording for all parameter values; and eagerly
a whole fit no slower than with finite differences.
"""

import functools
import importlib.util
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize

import autodiff as ad

from .targets import against

rng = np.random.default_rng(0)


class Model(NamedTuple):
    rate: Callable  # of an array module, the time, the state and the parameters
    parameters: np.ndarray
    start: np.ndarray
    times: np.ndarray
    method: str
    rtol: float = 1e-6
    atol: float = 1e-9


def predators(xp, t, y, p):
    a, b, c, d = p
    return [a * y[0] - b * y[0] * y[1], d * y[0] * y[1] - c * y[1]]


SEASONS = np.linspace(0, 10, 396)


def seasonal_predators(xp, t, y, p):
    growth = p[4:] @ xp.exp(-(((t - SEASONS) / 0.5) ** 2))
    return [(p[0] + growth) * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


def food_web(xp, t, y, p):
    return y * (p.reshape(20, 20) @ (y - 1))


def robertson(xp, t, y, p):
    slow, fast, back = 0.04 * p[0] * y[0], 3e7 * p[1] * y[1] ** 2, 1e4 * p[2] * y[1] * y[2]
    return [back - slow, slow - back - fast, p[3] * fast]


DECADES = np.linspace(0, 7, 396)


def ageing_robertson(xp, t, y, p):
    ageing = 1 + p[4:] @ xp.exp(-((xp.log1p(t) - DECADES) ** 2))
    return robertson(xp, t, y, [p[0] * ageing, p[1], p[2], p[3]])


FOUR, FURTHER = np.array([1.5, 1.0, 3.0, 1.0]), rng.normal(size=396) / 100
WEB = rng.normal(size=(20, 20)) / 3
YEARS, SECONDS = np.linspace(0, 10, 41), np.geomspace(1e-3, 1e3, 25)
PURE = np.array([1.0, 0.0, 0.0])
MODELS = {
    "Lotka-Volterra, 4": Model(predators, FOUR, np.ones(2), YEARS, "RK45"),
    "Lotka-Volterra, 400 in time": Model(
        seasonal_predators, np.r_[FOUR, FURTHER], np.ones(2), YEARS, "RK45"
    ),
    "Lotka-Volterra, 400 among 20 species": Model(
        food_web, (WEB - WEB.T).ravel(), rng.uniform(0.5, 1.5, 20), YEARS, "RK45"
    ),
    "Robertson, 4, BDF": Model(robertson, np.ones(4), PURE, SECONDS, "BDF"),
    "Robertson, 4, Radau": Model(robertson, np.ones(4), PURE, SECONDS, "Radau"),
    "Robertson, 4, LSODA": Model(robertson, np.ones(4), PURE, SECONDS, "LSODA"),
    "Robertson, 400, BDF": Model(
        ageing_robertson, np.r_[np.ones(4), FURTHER], PURE, SECONDS, "BDF"
    ),
}


def loss_of(model):
    rate, _, start, times, method, rtol, atol = model

    def solve(p):
        f = lambda t, y: rate(np, t, y, p)
        return integrate.solve_ivp(f, (0, times[-1]), start, method, times, rtol=rtol, atol=atol).y

    data = solve(model.parameters)
    return (lambda p: np.sum((solve(p) - data) ** 2)), data


@functools.cache
def compiled_by_jax(rate, is_stiff, rtol, atol):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda t, y, p: jax.numpy.asarray(rate(jax.numpy, t, y, p)))
    method = diffrax.Kvaerno5() if is_stiff else diffrax.Dopri5()

    def loss(p, start, times, data):
        options = {
            "saveat": diffrax.SaveAt(ts=times),
            "stepsize_controller": diffrax.PIDController(rtol, atol),
        }
        found = diffrax.diffeqsolve(term, method, 0, times[-1], None, start, p, **options)
        return jax.numpy.sum((found.ys.T - data) ** 2)

    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda *args: jax.block_until_ready(compiled(*args))


def diffrax_gradient(model, data):
    compiled = compiled_by_jax(model.rate, model.method != "RK45", model.rtol, model.atol)
    return lambda p: compiled(p, model.start, model.times, data)


def seconds(jobs, points, clock):
    """Each job's median over the points, which are new to it. The jobs take turns."""

    def timed(job, p):
        start = clock()
        job(p)
        return clock() - start

    return np.median([[timed(job, p) for job in jobs] for p in points], axis=0)


def gradients(name, model, clock):
    loss, data = loss_of(model)
    first, *points = model.parameters * (1 + 0.02 * rng.normal(size=(16, model.parameters.size)))
    compiled = ad.jit(ad.value_and_grad(loss), strict=True)
    jobs = [loss, compiled, ad.value_and_grad(loss)]
    if importlib.util.find_spec("diffrax"):
        jobs.append(diffrax_gradient(model, data))
    want = ad.jvp(loss, (first,), (first,))[1]
    for job in jobs[1:]:
        np.testing.assert_allclose(job(first)[1] @ first, want, 1e-2)
    plain, jit, eager, *peer = seconds(jobs, points, clock)
    cells = [f"{1e3 * plain:.1f}", against(jit / plain, 2), f"{eager / plain:.2f}"]
    cells += [f"{peer[0] / plain:.2f}", f"{jit / peer[0]:.2f}"] if peer else ["-", "-"]
    recordings = against(compiled.explain().count("recording "), 1, "d")
    print(f"| {name} | {' | '.join(cells)} | {recordings} |", flush=True)


def fits(name, model, clock):
    loss, start = loss_of(model)[0], model.parameters * [1.1, 0.9, 1.05, 0.95]
    cells, spent = [], []
    for f, jac in [(loss, None), (ad.value_and_grad(loss), True)]:
        began = clock()
        fit = optimize.minimize(f, start, jac=jac, method="L-BFGS-B")
        spent.append(clock() - began)
        cells.append(f"{spent[-1]:.2f} s, loss {fit.fun:.0e}")
    print(f"| {name} | {' | '.join(cells)} | {against(spent[1] / spent[0], 1)} |", flush=True)


def main(clock):
    print("Value and gradient, in plain solves:\n")
    print("| model, parameters | plain ms | jit | eager | Diffrax | jit / Diffrax | recordings |")
    print("|---" * 7 + "|")
    for name, model in MODELS.items():
        gradients(name, model, clock)
    print("\n| whole fit | finite differences | eager gradient | ratio |\n|---|---|---|---|")
    for name, model in MODELS.items():
        if model.parameters.size == 4:
            fits(name, model, clock)


if __name__ == "__main__":
    main(time.process_time if "--cpu-time" in sys.argv else time.perf_counter)
