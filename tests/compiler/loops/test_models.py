"""Small models as scientists write them. Each compiles once, and agrees with eager mode."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import pytest

import autodiff as ad

special = pytest.importorskip("scipy.special")
MODELS = []


def model(f):
    MODELS.append(f)
    return f


@model
def epidemic(p, data):
    history = [(0.99, 0.01)]
    for day, _ in enumerate(data):
        healthy, ill = history[-1]
        caught = p[0] * (0.5 if 10 <= day < 20 else 1) * healthy * ill
        history.append((healthy - caught, ill + caught - 0.1 * p[1] * ill))
    return np.array(history)[1:, 1] @ data


@model
def best_path(p, data):
    scores, back = np.zeros((len(data), 3)), np.zeros((len(data), 3), int)
    moves = np.sin(np.outer(p[:3], [1, 4, 9]))
    for t, j in itertools.product(range(1, len(data)), range(3)):
        back[t, j] = np.argmax(scores[t - 1] + moves[:, j])
        scores[t, j] = scores[t - 1, back[t, j]] - (data[t] - p[j]) ** 2
    k, total = int(np.argmax(scores[-1])), 0.0
    for t in reversed(range(len(data))):
        total, k = total + p[k] * data[t], back[t, k]
    return scores[-1].max() + total


@model
def alignment_in_lists(p, data):
    table = [[0.0] * 33 for _ in range(6)]
    for i in range(1, 6):
        for j in range(1, 33):
            match = table[i - 1][j - 1] + data[i] * data[-j] * p[2]
            table[i][j] = max([table[i - 1][j] - p[0], table[i][j - 1] - p[1], match])
    return table[5][32]


@model
def two_rows(p, data):
    last = [0.0] * 33
    for x in data[:4]:
        row = [0.0] * 33
        for j in range(1, 33):
            row[j] = max(last[j], 0.5 * row[j - 1] + x * data[j] * p[0])
        last = row
    return sum(x * x for x in last if x > 0.1)


@model
def option_tree(p, data):
    prices = np.maximum(np.exp(p[0] * np.linspace(-2, 2, 41)) - p[1] - data[0] / 10, 0)
    for _ in range(40):
        prices = p[2] * prices[1:] + (1 - p[2]) * prices[:-1]
    return prices[0]


@model
def seasons(p, data):
    level, season, lags, misfit = data[0], list(data[:12] / 10), deque([0.0] * 3, maxlen=3), 0
    for t, y in enumerate(data):
        error = y - level - season[t % 12] - p[2] * lags[0]
        level, misfit = level + 0.3 * p[0] * error, misfit + error**2
        season[t % 12] += p[1] * error
        lags.append(error)
    return misfit


@model
def thermostat(p, data):
    mode, heat, coldest = "off", 20.0, None
    for y in data:
        if mode == "off" and heat < 19:
            mode = "on"
        elif heat > 21:
            mode = "off"
        heat += (2 * p[0] if mode == "on" else 0) - 0.03 * p[1] * (heat - y)
        if mode == "on" and (coldest is None or heat < coldest):
            coldest = heat
    return heat * coldest


@model
def spiking(p, data):
    volts, weights, total = np.zeros(20), 0.1 * p[0] * np.outer(data[:20], data[20:]), 0
    for x in data:
        volts += 0.2 * (1.5 - volts) + 0.1 * x * np.linspace(0, 1, 20)
        for j in np.flatnonzero(volts > 1):
            volts[j] = 0
            volts += weights[j]
        total += np.sum(volts[volts > 0.5]) + any(volts < 0)
    return total


@dataclass
class Store:
    rate: float
    level: float = 0.0
    flows: list = field(default_factory=list)

    def __call__(self, inflow):
        if inflow < 0:
            raise ValueError(f"{inflow} is negative")
        self.flows.append(flow := self.rate * (self.level + inflow))
        self.level += inflow - flow
        return flow


@model
def cascade(p, data):
    stores = [Store(rate) for rate in p[:2]]
    for x in np.abs(data):
        for store in stores:
            x = store(x)
    return np.std(stores[-1].flows)


@model
def pivoting(p, data):
    a = np.sin(5 * p[0] * np.outer(data[:9], data[9:18])) + 0.1 * np.eye(9)
    for k in range(9):
        best = k + np.argmax(np.abs(a[k:, k]))
        a[[k, best]] = a[[best, k]]
        for i in range(k + 1, 9):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
    return np.log(np.abs(np.diag(a))).sum()


@model
def factoring(p, data):
    a, lower = p[0] * np.outer(data[:12], data[:12]) + np.eye(12), np.zeros((12, 12))
    for i in range(12):
        for j in range(i + 1):
            rest = a[i, j] - sum(lower[i, k] * lower[j, k] for k in range(j))
            lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]
    return np.sum(lower**2 * data[:12])


@model
def larger_matrices(p, data):
    c, total = np.eye(8), 0.0
    for t in range(32):
        v = data[t : t + 8] * p[0]
        c = p[1] * c + np.outer(v, v) + 0.1 * np.eye(8)
        total += v @ np.linalg.solve(c[::-1], v) + np.linalg.slogdet(c)[1]
        total += np.sum(np.linalg.cholesky(c) @ np.linalg.inv(c)) + np.linalg.det(c[::-1] / 3)
    return total


@model
def counts(p, data):
    rate, total, seed = 1.0, 0.0, 1
    for y in np.round(3 * np.abs(data)):
        total += y * math.log(rate) - math.lgamma(y + p[3]) + special.gammaln(rate)
        total += np.interp(rate, np.arange(4), p) + np.median(np.convolve(p, [rate, 1, -y]))
        seed = (1103515245 * seed + 12345) % 2**31
        rate = p[0] + 0.3 * p[1] * y + 0.1 * (seed >> 16 & 3)
    return total


@model
def drawdown(p, data):
    wealth, total = np.cumsum(data * p[0]), 0
    for t in range(1, len(wealth)):
        total += wealth[:t].max() + np.std(wealth[max(0, t - 9) : t + 1]) * len(wealth[:t])
        total += np.exp(-p[1] * np.arange(t)) @ wealth[:t]
    return total


@model
def driven_spin(p, data):
    state, echo = np.array([1, 0j]), 0j
    for kick in data:
        coupling = np.array([[kick * p[0], p[1] + 1j * p[2]], [p[1] - 1j * p[2], 0]])
        state = state - 0.1j * coupling @ state
        state /= np.linalg.norm(state)
        if state[0].imag > 0:
            echo = (echo + state[1].conjugate() ** 2) * np.exp(1j * kick) / (1 + 1j * p[3])
    return abs(echo) + state[1].real


@model
def filling_rows(p, data):
    path = np.zeros((41, 3))
    path[0] = p[:3]
    x = path[0]
    for t in range(40):
        path[t + 1] = np.tanh(x * p[3] + data[t])
        x = 0.5 * (x + path[t + 1])
    return path.sum()


@model
def thresholds(p, data):
    grid = p[0] * data.reshape(5, 8)
    for y in data:
        grid[grid > y] *= p[1]
        grid += 0.1 * np.sum(grid[grid < 0]) / 40 + 0.05
    return np.sum(grid**2)


@model
def single_precision(p, data):
    x, rate = np.float32(0), p.astype(np.float32)[0]
    for y in data.astype(np.float32):
        x = 0.9 * rate * x + y
    return x


@pytest.mark.parametrize("f", MODELS)
def test_a_model_compiles_once(f):
    compiled = ad.jit(ad.value_and_grad(f), strict=True)
    for seed in range(2):
        rng = np.random.default_rng(seed)
        args = rng.uniform(0.3, 0.9, 4), rng.normal(size=40)
        value, gradient = compiled(*args)
        np.testing.assert_allclose(value, f(*args), rtol=1e-10)
    tolerance = 1e-5 if f is single_precision else 1e-8
    np.testing.assert_allclose(gradient, ad.grad(f)(*args), rtol=tolerance, atol=1e-11)
    report = compiled.explain()
    assert "2 call(s)" in report and "unrolled" not in report and ": compiled" in report, report


def test_what_shares_memory_in_python_still_does():
    def f(p, data):
        y, kept, rows = p.copy(), [], [[0.0] * 40] * 40
        for i, x in enumerate(data):
            y += x
            kept.append(y)
            rows[i][i] = x
        return np.sum(kept) + rows[0][30]

    p, data = np.ones(2), np.arange(40.0)
    assert ad.jit(f)(p, data) == f(p, data)
