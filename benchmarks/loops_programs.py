"""Simulations as plain Python loops, which Numba compiles unchanged, each with a port to JAX.

`PROGRAMS[name](rng, scale)` gives the function, the port, the arguments and the number of turns.
The first argument is differentiated. The port takes `jax.numpy` and `jax.lax` before them.
"""

import math

import numpy as np

PROGRAMS = {}


def program(make):
    PROGRAMS[make.__name__] = make
    return make


def jittered(rng, *values):
    return np.array(values) * rng.uniform(0.95, 1.05, len(values))


@program
def volatility(rng, scale):
    """The likelihood of a GARCH model."""

    def f(p, changes):
        spread, misfit = 1.0, 0.0
        for x in changes:
            misfit += math.log(spread) + x * x / spread
            spread = p[0] + p[1] * x * x + p[2] * spread
        return misfit / 2

    def port(jnp, lax, p, changes):
        step = lambda spread, x: (p[0] + p[1] * x * x + p[2] * spread, spread)
        spreads = lax.scan(step, 1.0, changes)[1]
        return jnp.sum(jnp.log(spreads) + changes**2 / spreads) / 2

    n = 100_000 * scale
    return f, port, (jittered(rng, 0.1, 0.1, 0.8), rng.normal(size=n)), n


@program
def snowmelt(rng, scale):
    """Stores that fill and spill, with branches on their levels."""

    def f(p, rain, warmth):
        snow, soil, runoff = 0.0, 5.0, np.zeros(len(rain))
        for day in range(len(rain)):
            if warmth[day] < p[0]:
                snow += rain[day]
            else:
                melt = min(snow, p[1] * (warmth[day] - p[0]))
                snow -= melt
                soil += rain[day] + melt
            if soil > p[2]:
                runoff[day] = soil - p[2]
                soil = p[2]
            soil *= 1 - p[3]
        return np.mean((runoff - 1.0) ** 2)

    def port(jnp, lax, p, rain, warmth):
        def step(state, day):
            (snow, soil), (wet, warm) = state, day
            melt = jnp.minimum(snow, p[1] * (warm - p[0]))
            snow = jnp.where(warm < p[0], snow + wet, snow - melt)
            soil = jnp.where(warm < p[0], soil, soil + wet + melt)
            spill = jnp.maximum(soil - p[2], 0)
            return (snow, (soil - spill) * (1 - p[3])), spill

        return jnp.mean((lax.scan(step, (0.0, 5.0), (rain, warmth))[1] - 1) ** 2)

    n = 40_000 * scale
    data = rng.exponential(2, n), rng.normal(4, 6, n)
    return f, port, (jittered(rng, 0.5, 2, 20, 0.05), *data), n


@program
def pendulum(rng, scale):
    """Runge-Kutta steps with a helper, on a state of two numbers."""

    def f(p, seen):
        def slope(y):
            return np.array([y[1], -p[0] * np.sin(y[0]) - p[1] * y[1]])

        y, h, misfit = np.array([1.0, 0.0]), 20 / len(seen), 0.0
        for angle in seen:
            a = slope(y)
            b = slope(y + h / 2 * a)
            c = slope(y + h / 2 * b)
            y = y + h / 6 * (a + 2 * b + 2 * c + slope(y + h * c))
            misfit += (y[0] - angle) ** 2
        return misfit

    def port(jnp, lax, p, seen):
        slope, h = lambda y: jnp.array([y[1], -p[0] * jnp.sin(y[0]) - p[1] * y[1]]), 20 / len(seen)

        def step(y, _):
            a = slope(y)
            b = slope(y + h / 2 * a)
            c = slope(y + h / 2 * b)
            y = y + h / 6 * (a + 2 * b + 2 * c + slope(y + h * c))
            return y, y[0]

        return jnp.sum((lax.scan(step, jnp.array([1.0, 0.0]), seen)[1] - seen) ** 2)

    n = 10_000 * scale
    return f, port, (jittered(rng, 2, 0.1), rng.normal(size=n)), n


@program
def tracking(rng, scale):
    """A Kalman filter with gaps in its data."""

    def f(p, seen):
        move, look = p[0] * np.eye(4) + 0.1 * np.eye(4, 4, 2), np.eye(2, 4)
        mean, cover, misfit = np.zeros(4), np.eye(4), 0.0
        for y in seen:
            mean, cover = move @ mean, move @ cover @ move.T + p[1] * np.eye(4)
            if not np.isnan(y[0]):
                gap, spread = y - look @ mean, look @ cover @ look.T + p[2] * np.eye(2)
                weights = np.linalg.inv(spread)
                gain = cover @ look.T @ weights
                mean, cover = mean + gain @ gap, cover - gain @ spread @ gain.T
                misfit += gap @ weights @ gap + np.log(np.linalg.det(spread))
        return misfit

    def port(jnp, lax, p, seen):
        move, look = p[0] * jnp.eye(4) + 0.1 * jnp.eye(4, 4, 2), jnp.eye(2, 4)

        def step(state, y):
            mean, cover = move @ state[0], move @ state[1] @ move.T + p[1] * jnp.eye(4)
            gap = jnp.nan_to_num(y) - look @ mean
            spread = look @ cover @ look.T + p[2] * jnp.eye(2)
            weights, is_seen = jnp.linalg.inv(spread), ~jnp.isnan(y[0])
            gain = is_seen * cover @ look.T @ weights
            term = gap @ weights @ gap + jnp.log(jnp.linalg.det(spread))
            return (mean + gain @ gap, cover - gain @ spread @ gain.T), is_seen * term

        return jnp.sum(lax.scan(step, (jnp.zeros(4), jnp.eye(4)), seen)[1])

    seen = rng.normal(size=(10_000 * scale, 2))
    seen[rng.random(len(seen)) < 0.1] = np.nan
    return f, port, (jittered(rng, 0.9, 0.4, 1.2), seen), len(seen)


@program
def regimes(rng, scale):
    """The forward pass of a hidden Markov model."""

    def f(p, seen):
        switch = np.full((3, 3), p[3]) + (1 - 3 * p[3]) * np.eye(3)
        belief, total = np.ones(3) / 3, 0.0
        for y in seen:
            belief = (belief @ switch) * np.exp(-0.5 * (y - p[:3]) ** 2)
            total += np.log(belief.sum())
            belief /= belief.sum()
        return total

    def port(jnp, lax, p, seen):
        switch = jnp.full((3, 3), p[3]) + (1 - 3 * p[3]) * jnp.eye(3)

        def step(belief, fit):
            belief = (belief @ switch) * fit
            return belief / belief.sum(), belief.sum()

        fits = jnp.exp(-0.5 * (seen[:, None] - p[:3]) ** 2)
        return jnp.sum(jnp.log(lax.scan(step, jnp.ones(3) / 3, fits)[1]))

    n = 30_000 * scale
    return f, port, (jittered(rng, -1, 0.1, 1, 0.05), rng.normal(size=n)), n


@program
def diffusion(rng, scale):
    """A tridiagonal solve by elements in each time step."""
    steps = 200 * scale

    def f(rates, start):
        u, upper = start.copy(), np.zeros(len(start))
        for _ in range(steps):
            for i in range(len(u)):
                inflow = rates[i] if i else 0.0
                pivot = 1 + 2 * rates[i] + inflow * upper[i - 1]
                upper[i], u[i] = -rates[i] / pivot, (u[i] + inflow * u[i - 1]) / pivot
            for i in range(len(u) - 2, -1, -1):
                u[i] -= upper[i] * u[i + 1]
        return np.sum(u * u)

    def port(jnp, lax, rates, start):
        def down(last, row):
            rate, inflow, x = row
            pivot = 1 + 2 * rate + inflow * last[0]
            return ((-rate / pivot, (x + inflow * last[1]) / pivot),) * 2

        def step(u, _):
            rows = lax.scan(down, (0.0, 0.0), (rates, rates.at[0].set(0), u))[1]
            up = lambda last, row: (row[1] - row[0] * last,) * 2
            return lax.scan(up, 0.0, rows, reverse=True)[1], None

        return jnp.sum(lax.scan(step, start, length=steps)[0] ** 2)

    return f, port, (rng.uniform(0.01, 0.03, 300), rng.normal(size=300)), 300 * steps


@program
def factoring(rng, scale):
    """Cholesky's method, with slices that change their length."""

    def f(matrix):
        lower, total = np.zeros(matrix.shape), 0.0
        for i in range(len(matrix)):
            for j in range(i + 1):
                rest = matrix[i, j] - np.sum(lower[i, :j] * lower[j, :j])
                lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]
            total += math.log(lower[i, i])
        return total

    def port(jnp, lax, matrix):
        places = jnp.arange(len(matrix))

        def column(lower, j):
            rest = matrix[:, j] - lower @ lower[j]
            root = jnp.sqrt(rest[j])
            return lower.at[:, j].set(jnp.where(places >= j, rest / root, 0)), jnp.log(root)

        return jnp.sum(lax.scan(column, jnp.zeros(matrix.shape), places)[1])

    n = round(200 * scale**0.5)
    return f, port, (rng.normal(size=(n, n)) + n * np.eye(n),), n * n // 2


@program
def knock_out(rng, scale):
    """Random paths that stop at a barrier."""

    def f(p, shocks):
        total, drift = 0.0, (p[1] - p[2] ** 2 / 2) / 100
        for row in shocks:
            price = p[0]
            for shock in row:
                price *= math.exp(drift + p[2] * shock / 10)
                if price < 80:
                    break
            else:
                total += max(price - 100, 0.0)
        return total / len(shocks)

    def port(jnp, lax, p, shocks):
        prices = p[0] * jnp.exp(jnp.cumsum((p[1] - p[2] ** 2 / 2) / 100 + p[2] * shocks / 10, 1))
        return jnp.mean(jnp.where(prices.min(1) < 80, 0, jnp.maximum(prices[:, -1] - 100, 0)))

    shocks = rng.normal(size=(2_000 * scale, 100))
    return f, port, (jittered(rng, 100, 0.03, 0.25), shocks), shocks.size


@program
def neighbours(rng, scale):
    """All pairs of particles, of which few are in range."""

    def f(places):
        total = 0.0
        for i in range(len(places)):
            for j in range(i + 1, len(places)):
                gap = places[i] - places[j]
                square = np.sum((gap - 8 * np.rint(gap / 8)) ** 2)
                if square < 6:
                    total += (square + 0.3) ** -6 - (square + 0.3) ** -3
        return total

    def port(jnp, lax, places):
        gaps = places[:, None] - places
        squares = jnp.sum((gaps - 8 * jnp.rint(gaps / 8)) ** 2, -1)
        terms = jnp.where(squares < 6, (squares + 0.3) ** -6 - (squares + 0.3) ** -3, 0)
        return jnp.sum(jnp.triu(terms, 1))

    n = round(300 * scale**0.5)
    return f, port, (rng.uniform(0, 8, (n, 3)),), n * n // 2


@program
def kepler(rng, scale):
    """Newton's method for each data point. JAX cannot reverse a `while`, so it takes 6 steps."""

    def f(p, times):
        total = 0.0
        for time in times:
            angle = p[0] * time
            while True:
                change = (angle - p[1] * math.sin(angle) - p[0] * time) / (
                    1 - p[1] * math.cos(angle)
                )
                angle -= change
                if abs(change) < 1e-12:
                    break
            total += math.cos(angle) ** 2
        return total

    def port(jnp, lax, p, times):
        angle = p[0] * times
        for _ in range(6):
            angle -= (angle - p[1] * jnp.sin(angle) - p[0] * times) / (1 - p[1] * jnp.cos(angle))
        return jnp.sum(jnp.cos(angle) ** 2)

    n = 20_000 * scale
    return f, port, (jittered(rng, 1, 0.5), rng.uniform(0, 20, n)), n


@program
def waves(rng, scale):
    """An array stencil with a source and a line of receivers."""

    def f(speed, pulse):
        before, now, total = np.zeros(speed.shape), np.zeros(speed.shape), 0.0
        for push in pulse:
            around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
            after = 2 * now - before
            after[1:-1, 1:-1] += speed[1:-1, 1:-1] * (around - 4 * now[1:-1, 1:-1])
            after[8, 20] += push
            before, now = now, after
            total += np.sum(now[3] ** 2)
        return total

    def port(jnp, lax, speed, pulse):
        def step(state, push):
            before, now = state
            around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
            bend = jnp.pad(around - 4 * now[1:-1, 1:-1], 1)
            after = (2 * now - before + speed * bend).at[8, 20].add(push)
            return (now, after), jnp.sum(after[3] ** 2)

        return jnp.sum(lax.scan(step, (jnp.zeros(speed.shape),) * 2, pulse)[1])

    n = 3_000 * scale
    return f, port, (rng.uniform(0.15, 0.2, (64, 64)), rng.normal(size=n)), n
