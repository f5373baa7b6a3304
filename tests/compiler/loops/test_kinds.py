"""Loops as people write them compile once, and give the Python's values and eager derivatives."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import autodiff as ad

N = 40
TABLE = np.linspace(0.0, 2.0, 64) ** 2
WEIGHTS = np.array([0.2, 0.5, 0.3])
KINDS = []


def kind(f):
    KINDS.append(f)
    return f


def case(seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(0.3, 0.9, 4), rng.normal(size=N)


@kind
def recurrence(p, data):
    variance, total = 1.0, 0
    for r in data:
        total += math.log(variance) + r * r / variance
        variance = p[0] + p[1] * r * r + p[2] * variance
    return total


@kind
def branches(p, data):
    level, spill = 0.0, 0.0
    for t, x in enumerate(data):
        level += x * p[0]
        if level > p[1] and t % 3 != 0:
            spill += level - p[1]
            level = p[1]
        elif -0.5 < level < 0:
            continue
        level = max(level * p[2], -1.0) if x > 0 else min(level, p[3], 0.5)
        spill += level
    return spill


@kind
def iterators(p, data):
    total = 0.0
    for i, (a, b, c) in enumerate(zip(data, reversed(data), TABLE), start=2):
        total += np.sin(a * p[0] + i) * b * c
    for i in reversed(range(1, N, 1)):
        total = total * p[1] + data[i] - data[-i]
    for i in range(N - 1, 3, -1):
        total = total * p[2] + TABLE[i // 2]
    return total


def root(a):
    x = a
    while True:
        step = (x * x - a) / (2 * x)
        if abs(step) < 1e-13:
            return x
        x -= step


@kind
def helper_with_early_return(p, data):
    total = 0.0
    for x in data:
        total += root(p[0] + x * x * p[1])
    return total


@kind
def trip_count(p, data):
    x, turns = p[0] + 5 * abs(data[0]), 0
    while x > 0.01:
        x *= p[1]
        turns += 1
    return x * turns


@kind
def plain_while(p, data):
    t, y = 0.0, p[0]
    while t < 1.0:
        y += 0.01 * (p[1] if y * data[0] > 0.1 else -p[2] * y)
        t += 0.01
    return y * t


@kind
def search_with_else(p, data):
    for i in range(N):
        if data[i] * p[0] > 1.2:
            found = data[i] * p[1]
            break
    else:
        found = p[2]
    return found * p[3]


@kind
def return_from_a_nest(p, data):
    total = 0.0
    for i in range(N):
        for j in range(i):
            total += p[0] * abs(data[i] - data[j])
            if total > 100:
                return total * p[1] + j
    return -total


@kind
def first_turn_differs(p, data):
    last, total = None, 0.0
    for x in data:
        if last is not None:
            total += (x * p[0] - last) ** 2
        last = x * p[1]
        latest = x * p[2]
    return total + latest


@kind
def computed_indices(p, data):
    bins, counts = np.zeros(20), np.zeros(20, int)
    for x in data:
        place = (np.tanh(x * p[0]) + 1) * 9
        k = int(place)
        bins[k] += 1 - (place - k)
        bins[math.floor(place) + 1] += (place - k) * TABLE[round(place)]
        counts[k] += 1
    return np.sum(bins**2 * counts)


@kind
def slices_that_change(p, data):
    y = data * p[0]
    for i in range(1, N):
        y[i] -= p[1] * np.dot(y[:i], data[N - i :]) / N + 0.1 * np.mean(y[max(0, i - 5) : i])
        y[i + 1 :] *= 1 + 0.01 * y[i]
        y[1:i] = y[: i - 1]
    return np.sum(y**2)


@kind
def windows(p, data):
    total = 0.0
    for i in range(N - 3):
        total += np.tanh(p[:3] @ data[i : i + 3] + np.sum(WEIGHTS * data[i : i + 3]) * p[3])
    return total


@kind
def gaussian_elimination(p, data):
    a = np.outer(data[:8], data[8:16]) * p[0] + np.eye(8) * (5 + p[1])
    for k in range(8):
        if a[k, k] != 0:
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(a**2)


@kind
def small_matrices(p, data):
    c, total = np.eye(3), 0.0
    for x in data:
        v = np.array([x, p[0], p[1] * x])
        c = p[2] * c + np.outer(v, v) + 0.1 * np.eye(3)
        total += v @ np.linalg.solve(c, v) + np.linalg.slogdet(c)[1] + np.linalg.det(c[::-1])
        total += np.linalg.cholesky(c)[2, 1] + np.linalg.inv(c).max() + np.linalg.norm(v)
        total += v[np.argmax(v)] + np.cumsum(v).prod() + np.trace(c)
    return total


@kind
def two_buffers(p, data):
    u, new = data * p[0], np.zeros(N)
    for _ in range(N + 1):
        new[1:-1] = u[1:-1] + 0.2 * p[1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        new[0], new[-1] = new[1], 0.0
        u, new = new, u
    u[3] = 0
    return np.sum(u**2) + np.sum(new)


@kind
def overlapping_writes(p, data):
    u = data * p[0]
    middle = u[5:30]
    for t in range(N):
        old = u.copy()
        u[1:] += p[1] * u[:-1] * 0.1
        if u[t] > 0:
            middle[::-1] = middle * p[2]
        u[:] = np.where(old > 1, np.roll(u, 3), u)
        u[[1, 2, 1]] = old[:3]
    return np.sum(u * data) + np.sum(middle)


@kind
def rows(p, data):
    grid = np.outer(data, data[:20]) * p[0]
    for i in range(1, N):
        row = grid[i]
        row += p[1] * grid[i - 1]
        for j in range(1, 20):
            grid[i][j] -= 0.1 * row[j - 1]
    return np.sum(np.sin(grid))


@kind
def appending(p, data):
    path, states, y = [0], [], np.array([1.0, 0.0])
    for x in data:
        path.append(p[0] * path[-1] + x)
        y = y + 0.1 * np.array([y[1], -p[1] * y[0]])
        states.append(y)
    return np.sum(np.array(path) ** 2) + np.stack(states)[:, 0] @ data + path[3] + sum(path)


@dataclass
class Tank:
    level: float
    is_open: bool = False

    def fill(self, amount):
        self.level += amount
        if self.level > 1:
            self.is_open = True

    def drain(self, rate):
        if not self.is_open:
            return 0.0
        flow = rate * self.level
        self.level -= flow
        self.is_open = self.level > 0.2
        return flow


@kind
def objects(p, data):
    tanks, totals = [Tank(0.0), Tank(p[0])], {"flow": 0.0}
    for x in data:
        for tank in tanks:
            tank.fill(abs(x) * p[1])
            totals["flow"] += tank.drain(p[2])
    return totals["flow"] + tanks[0].level


class Point(NamedTuple):
    x: float
    v: float


@kind
def nested_state(p, data):
    point, pair = Point(1.0, 0.0), [0.0, 0.0]
    for push in data:
        point = Point(point.x + 0.1 * point.v, point.v - 0.1 * p[0] * point.x + p[1] * push)
        pair = [a + b for a, b in zip(pair, point)]
    return point.x + pair[0] * pair[1]


@kind
def gradient_in_the_body(p, data):
    x = data[:3].copy()
    for _ in range(N):
        x = x - 0.1 * ad.grad(lambda z: np.sum(p[0] * z**2 + np.cos(z * p[1])))(x)
    return np.sum(x**2)


@kind
def guarded_domains(p, data):
    total = 0.0
    for i, x in enumerate(data):
        if x > 0:
            total += math.sqrt(x * p[0]) + math.log(x) + x ** p[1]
        if i + 1 < N and not math.isnan(x):
            total += data[i + 1] * [0.5, 1.5, 2.5][i % 3] * p[i % 4]
    return total


@kind
def checkpointed(p, data):
    step = ad.checkpoint(lambda y, x: np.tanh(y * p[0] + x))

    def run(y):
        for x in data:
            y = step(y, x)
        return y

    return ad.checkpoint(run)(p[1]) ** 2


@kind
def with_while_loop(p, data):
    state = ad.while_loop(lambda s: s[0] < 20, lambda s: (s[0] * (1 + p[0]), s[1] + 1), (p[1], 0))
    return state[0] * state[1]


@kind
def with_scan(p, data):
    def step(carry, x):
        carry = ad.cond(x["a"] > 0, lambda c: c * p[0], lambda c: c + p[1], carry)
        return carry, (carry * x["b"], None)

    last, (ys, _) = ad.scan(step, p[2], {"a": data, "b": TABLE[:N]}, reverse=True)
    return last + ys @ data


@kind
def convolution_by_pixels(p, data):
    images = np.outer(data, TABLE[:18]).reshape(2, 10, 12, 3) * p[0]
    weights, out = np.sin(np.arange(162.0) * p[1]).reshape(2, 3, 3, 9), np.empty((2, 9, 10, 9))
    for i in range(9):
        for j in range(10):
            patch = (
                images[:, i : i + 2, j : j + 3, :, None]
                + images[None, 0, ..., j : j + 3, :1, None][:, :2]
            )
            out[:, i, j] = np.sum(patch * weights, axis=(1, 2, 3))
    return np.sum(np.tanh(out))


@kind
def rank_one_updates(p, data):
    a = np.eye(N) * 9 * p[0] + np.outer(np.sin(data), np.cos(data * p[1])) * 0.1
    for k in range(N - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        a[k, k:] += 0.01 * (a[k:, k] @ a[k:, k:])
        a[k, k:] += a[k, k:][::-1] * (1 + a[k, k:] ** 2) ** -1.5 * 0.01
    return np.sum(np.sin(a))


@kind
def memory_kernel(p, data):
    y, lags = np.zeros(N), np.arange(N) * 1.0
    for t in range(1, N):
        with np.errstate(divide="ignore"):
            weights = np.exp(-1 / lags[:t])  # through an infinity, as arrays may go
        y[t] = data[t] + p[0] * np.sum(weights[::-1] * np.tanh(p[1] * y[:t])) / t
    return y @ y


@pytest.mark.parametrize("f", KINDS)
def test_one_recording_serves_all_inputs(f):
    compiled = ad.jit(ad.value_and_grad(f), strict=True)
    for seed in range(3):
        value, gradient = compiled(*case(seed))
        np.testing.assert_allclose(value, f(*case(seed)), rtol=1e-10)
        np.testing.assert_allclose(gradient, ad.grad(f)(*case(seed)), rtol=1e-8, atol=1e-11)
    report = compiled.explain()
    assert "unrolled" not in report and ": compiled" in report, report
    assert "3 call(s)" in report or f is search_with_else, report  # it branches after its loop
