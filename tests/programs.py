"""Scientific programs in ordinary NumPy, each a function of 12 numbers between 0.5 and 1.5."""

import copy
import math
from dataclasses import dataclass

import numpy as np
from numpy import array, asarray, dot, zeros

PROGRAMS = []
GRID = np.linspace(0, 1, 12)
PULSE = np.exp(-40 * (GRID - 0.4) ** 2)
DATA = np.random.default_rng(0).normal(size=(8, 3))
LABELS = np.array([0, 2, 1, 1, 0, 2, 2, 1])


def program(f):
    PROGRAMS.append(f)
    return f


def spd(x):
    a = x.reshape(3, 4)
    return a @ a.T + np.eye(3)


# Dense kernels


@program
def cholesky_in_place(x):
    a = spd(x)
    a[0, 0] = np.sqrt(a[0, 0])
    for i in range(1, a.shape[0]):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] -= np.dot(a[i, :i], a[i, :i])
        a[i, i] = np.sqrt(a[i, i])
    return a


@program
def elimination_with_pivoting(x):
    a, b = np.array(x[:9].reshape(3, 3), dtype=float), x[9:].copy()
    n = len(b)
    for k in range(n - 1):
        p = k + np.argmax(abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, n):
            factor = a[i][k] / a[k][k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    solution = np.empty_like(b)
    for i in reversed(range(n)):
        solution[i] = (b[i] - a[i, i + 1 :] @ solution[i + 1 :]) / a[i, i]
    return solution


@program
def gram_schmidt(x):
    a = x.reshape(4, 3) + np.eye(4, 3)
    q, r = np.zeros_like(a), np.zeros((3, 3), dtype=a.dtype)
    for k in range(3):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, 3):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return np.concatenate([q, r])


@program
def levinson_durbin(x):
    r = x / 4
    y = np.empty_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, 5):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y[:5]


@program
def correlation(x):
    data = x.reshape(4, 3)
    deviation = np.std(data, axis=0)
    deviation[deviation <= 0.01] = 1.0
    data -= np.mean(data, axis=0)
    data /= np.sqrt(4.0) * deviation
    result = np.eye(3, dtype=data.dtype)
    for i in range(2):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result


@program
def shortest_paths(x):
    path = np.ones((4, 4)) * 9
    path[~np.eye(4, dtype=bool)] = x**4
    for k in range(4):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))
    return path


@program
def tridiagonal_solve(x):
    lower, diagonal, upper, rhs = map(np.array, (x[:3], 3 + x[3:7], x[7:10], [x[10], 1, 2, x[11]]))
    for i in range(1, 4):
        m = lower[i - 1] / diagonal[i - 1]
        diagonal[i] -= m * upper[i - 1]
        rhs[i] -= m * rhs[i - 1]
    u = diagonal
    u[-1] = rhs[-1] / diagonal[-1]
    for i in range(2, -1, -1):
        u[i] = (rhs[i] - upper[i] * u[i + 1]) / diagonal[i]
    return u


@program
def conjugate_gradients(x):
    a, b = spd(x), np.ones(3)
    u = np.zeros(len(b))
    r = b - a.dot(u)
    p, old = r.copy(), r.dot(r)
    for _ in range(2):
        alpha = old / p.dot(a.dot(p))
        u += alpha * p
        r -= alpha * a.dot(p)
        new = r.dot(r)
        if np.sqrt(new) < 1e-10:
            break
        p, old = r + new / old * p, new
    return u


@program
def batched_product_in_place(x):
    a = x.reshape(2, 2, 3)
    a[:] = np.reshape(np.reshape(a, (2, 2, 1, 3)) @ DATA[:3], (2, 2, 3))
    return x


@program
def householder(x):
    r, q = np.copy(x.reshape(4, 3)), np.identity(4)
    for k in range(2):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        h = np.identity(4)
        h[k:, k:] -= 2.0 * np.outer(v, v)
        r, q = h @ r, q @ h
    return np.hstack((q, r))


# Differential equations


@program
def runge_kutta(x):
    def lorenz(state, sigma, rho, beta):
        a, b, c = state
        return np.array([sigma * (b - a), a * (rho - c) - b, a * b - beta * c])

    path = np.zeros((6, 3))
    path[0] = [1.0, x[3], 0.5]
    for i in range(5):
        k1 = lorenz(path[i], *x[:3])
        k2 = lorenz(path[i] + 0.05 * k1, *x[:3])
        path[i + 1] = path[i] + 0.05 * (k1 + k2)
    return path


@program
def epidemic_in_lists(x):
    s, i = [0.99], [0.01]
    for _ in np.arange(0, 1, 0.25):
        new = x[0] * s[-1] * i[-1]
        s.append(s[-1] - new)
        i.append(max(i[-1] + new - 0.3 * x[1] * i[-1], 0.0))
    return np.mean(np.square(i)) + np.sum(np.log(s)) + np.max([s, i]) + np.std(i)


@program
def heat_from_a_global(x):
    u = PULSE.copy()
    for _ in range(4):
        old = u.copy()
        u[1:-1] = old[1:-1] + 0.2 * x[1:-1] * (old[2:] - 2 * old[1:-1] + old[:-2])
        u[0] = u[-1] = 0
    return u


@program
def burgers_on_an_integer_grid(x):
    u = np.sin(2 * np.pi * np.arange(8) / 8) + 2
    for _ in range(2):
        old = u.copy()
        for i in range(1, 7):
            u[i] = (
                old[i] - 0.1 * old[i] * (old[i] - old[i - 1]) + 0.1 * x[0] * (old[i + 1] - old[i])
            )
    return u


@program
def wave_with_rotating_buffers(x):
    old, now, new = PULSE.copy(), np.array(PULSE), np.empty(12)
    for _ in range(4):
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + 0.1 * x[1:-1] * np.diff(now, 2)
        new[[0, -1]] = 0
        old, now, new = now, new, old
    return now


@program
def pressure_poisson(x):
    def relax(p, b):
        for _ in range(3):
            q = p.copy()
            p[1:-1, 1:-1] = (q[1:-1, 2:] + q[1:-1, :-2] + q[2:, 1:-1] + q[:-2, 1:-1] - b) / 4
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[-1, :] = 0

    p = np.zeros((5, 6))
    relax(p, x.reshape(3, 4) ** 2)
    return p


@program
def maxwell(x):
    ex, ey, hz = (np.fromfunction(lambda i, j, k=k: i * (j + k) / 4, (3, 4)) for k in range(3))
    for t in range(3):
        ey[0, :] = x[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * x[5] * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


@program
def reaction_diffusion(x):
    gx, gy = np.meshgrid(np.linspace(-1, 1, 4), np.linspace(-1, 1, 4))
    u, v = np.ones_like(gx), np.exp(-(gx**2) - gy**2)
    laplace = lambda z: sum(np.roll(z, s, a) for s in (1, -1) for a in (0, 1)) - 4 * z
    for _ in range(3):
        uvv = u * v * v
        u += 0.1 * (x[0] * laplace(u) - uvv + x[1] * (1 - u))
        v += 0.1 * (x[2] * laplace(v) + uvv - x[3] * v)
    v[gx > 0.5] *= x[4]
    return u + v


@program
def split_step_schroedinger(x):
    psi = PULSE.astype(complex)
    k = 2 * np.pi * np.fft.fftfreq(12)
    for _ in range(2):
        psi *= np.exp(-0.5j * x)
        psi = np.fft.ifft(np.exp(-0.5j * k**2) * np.fft.fft(psi))
    return abs(psi) ** 2


@program
def gravity(x):
    position, velocity = x.reshape(4, 3), np.random.default_rng(1).normal(size=(4, 3))
    for _ in range(2):
        d = position[None] - position[:, None]
        inverse = np.sum(d**2, axis=-1)
        inverse[inverse > 0] = inverse[inverse > 0] ** -1.5
        velocity += 0.01 * np.einsum("ij,ijk->ik", inverse, d)
        position += 0.1 * velocity
    return position


@program
def lattice_boltzmann(x):
    weights, speeds = np.array([4, 1, 1]) / 6, np.array([0, 1, -1])
    f = x.reshape(4, 3).copy()
    for _ in range(2):
        for i, c in enumerate(speeds):
            f[:, i] = np.roll(f[:, i], c)
        rho = f.sum(1)
        u = (f * speeds).sum(1) / rho
        equilibrium = np.zeros(f.shape)
        for i, (c, w) in enumerate(zip(speeds, weights)):
            equilibrium[:, i] = rho * w * (1 + 3 * c * u)
        f += -(f - equilibrium) / 0.6
    return f


@program
def finite_elements(x):
    stiffness, load = np.zeros((5, 5)), np.zeros(5)
    for e in range(4):
        nodes = [e, e + 1]
        stiffness[np.ix_(nodes, nodes)] += x[e] * np.array([[1, -1], [-1, 1]])
        np.add.at(load, nodes, x[4 + e] / 2)
    free = np.setdiff1d(np.arange(5), [0])
    u = np.zeros(5)
    u[free] = np.linalg.solve(stiffness[free][:, free], load[free])
    return u


@program
def time_grid_from_a_parameter(x):
    t = np.arange(0, 3.03, x[0] / 2)
    return np.trapezoid(np.sin(t * x[1]), t) + np.full(3, x[2]).sum()


@program
def object_with_state(x):
    class Oscillator:
        def __init__(self, k):
            self.k, self.q, self.p = k, GRID[:3] + 1, np.zeros(3)
            self.log = GRID[:4] * 0

        def step(self, i):
            self.p -= 0.1 * self.k * self.q
            self.q += 0.1 * self.p
            self.log[i] = self.q @ self.q

    model = Oscillator(x[:3])
    for i in range(4):
        model.step(i)
    return copy.deepcopy(model).log


# Statistics


@program
def kalman_filter(x):
    move = np.array([[1, x[0] / 4], [0, 1]])
    noise, seen = np.diag([x[1], x[2]]), np.array([[1.0, 0.0]])
    state, cov, total = np.zeros((2, 1)), np.eye(2), 0
    for z in DATA[:4, 0]:
        state, cov = move.dot(state), move.dot(cov).dot(move.T) + noise
        s = seen.dot(cov).dot(seen.T) + x[3]
        gain = cov @ seen.T @ np.linalg.inv(s)
        residual = z - seen @ state
        state += gain @ residual
        cov = (np.eye(2) - gain @ seen) @ cov
        total -= 0.5 * (np.log(2 * math.pi * s[0, 0]) + (residual.T @ residual / s)[0, 0])
    return total


@program
def garch(x):
    omega, alpha, beta = x[:3] / 3
    returns = DATA[:, 0]
    variance = np.full_like(returns, np.var(returns))
    for t in range(1, len(returns)):
        variance[t] = omega + alpha * returns[t - 1] ** 2 + beta * variance[t - 1]
    return np.inf if (variance <= 0).any() else np.sum(np.log(variance) + returns**2 / variance)


@program
def hidden_markov(x):
    move = x[:9].reshape(3, 3)
    move /= move.sum(axis=1, keepdims=True)
    alpha = np.full((5, 3), -np.inf)
    alpha[0] = np.log(np.ones(3) / 3)
    for t in range(1, 5):
        for j in range(3):
            terms = [alpha[t - 1, i] + np.log(move[i, j]) for i in range(3)]
            alpha[t, j] = np.logaddexp.reduce(terms) - (DATA[t, 0] - x[9 + j]) ** 2
    return alpha[-1]


@program
def softmax_regression(x):
    scores = np.c_[np.ones(8), DATA].dot(x.reshape(4, 3))
    scores -= np.max(scores, axis=1)[:, np.newaxis]
    p = np.exp(scores)
    p /= p.sum(1)[:, None]
    return -np.log(p[range(8), LABELS]).mean()


@program
def gaussian_process(x):
    k = np.ndarray((4, 4))
    for i, j in np.ndindex(4, 4):
        k[i, j] = x[0] * np.exp(-np.sum(((DATA[i] - DATA[j]) / x[1:4]) ** 2))
    k[np.diag_indices_from(k)] += x[4]
    k.flat[::5] += 1e-3
    factor = np.linalg.cholesky(k)
    alpha = np.linalg.solve(factor.T, np.linalg.solve(factor, DATA[:4, 1]))
    return DATA[:4, 1] @ alpha / 2 + np.log(np.diagonal(factor)).sum()


@program
def covariance_from_a_vector(x):
    factor = np.zeros((3, 3))
    factor[np.tril_indices(3)] = x[:6]
    np.fill_diagonal(factor, np.exp(np.diag(factor)))
    return np.linalg.slogdet(factor @ factor.T + 1)[1]


@program
def huber_residuals(x):
    r = np.atleast_1d(np.asarray(np.polyval(x[:3], GRID) - 4 * PULSE, dtype=np.float64))
    loss, small = np.empty(r.shape), np.abs(r) < 1
    loss[small] = 0.5 * r[small] ** 2
    loss[~small] = np.abs(r[~small]) - 0.5
    return loss * GRID[np.argsort(r)] + PULSE[small].sum()


@program
def binomial_tree(x):
    up, rate = np.exp(0.2 * x[0]), 0.01 * x[1]
    p = (np.exp(rate) - 1 / up) / (up - 1 / up)
    values = np.asarray([max(1.1 - x[2] * up ** (2 * j - 4), 0) for j in range(5)])
    for i in range(4, 0, -1):
        values[:i] = np.exp(-rate) * (p * values[1 : i + 1] + (1 - p) * values[:i])
    return values[0] + up


@program
def monte_carlo_paths(x):
    rng = np.random.RandomState(0)
    paths = rng.standard_normal((4, 5))
    paths[0] = x[0]
    for t in range(1, 4):
        paths[t] = paths[t - 1] * np.exp(0.1 * x[1] * paths[t] + rng.normal(np.zeros(5), 0.1))
    return np.maximum(paths[-1] - 0.5, 0).mean()


@program
def time_warping(x):
    cost = np.full((5, 5), np.inf)
    cost[0, 0] = 0
    for i in range(1, 5):
        for j in range(1, 5):
            best = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(x[i] - DATA[j, 0]) + best
    return cost[-1, -1]


# Geometry, signals and test functions


@program
def robot_arm(x):
    def link(angle, length):
        c, s = np.cos(angle), np.sin(angle)
        t = np.eye(3)
        t[:2, :2] = [[c, -s], [s, c]]
        t[:2, 2] = length * c, length * s
        return t

    return np.linalg.multi_dot([link(a, n) for a, n in zip(x[:3], x[3:6])])[:2, -1]


@program
def rodrigues_by_name(x):
    axis = asarray(x[:3]) / np.linalg.norm([x[0], x[1], x[2]])
    k = array([[0, -axis[2], axis[1]], [axis[2], 0, -axis[0]], [-axis[1], axis[0], 0]])
    points = zeros((2, 3))
    for i in range(2):
        points[i] = dot(np.eye(3) + np.sin(x[3]) * k + (1 - np.cos(x[3])) * dot(k, k), DATA[i])
    return points + dot([x[4], 1], [2, x[5]]) + np.cross([x[6], 0, 1], [1, x[7], 0])


@program
def transfer_matrices(x):
    total = np.identity(2, dtype=complex)
    for n, d in zip(x[:3] + 1, x[3:6]):
        layer = np.empty((2, 2), dtype=np.complex128)
        layer[0, 0] = layer[1, 1] = np.cos(n * d)
        layer[0, 1], layer[1, 0] = 1j * np.sin(n * d) / n, 1j * n * np.sin(n * d)
        total = np.matmul(total, layer)
    return np.abs(total[0, 0] / total.sum()) ** 2


@program
def convolution_layer(x):
    image, out = np.pad(DATA[:3], 1), np.empty((3, 3), dtype=np.float64)
    for i in range(3):
        for j in range(3):
            out[i, j] = np.sum(image[i : i + 3, j : j + 3] * x[:9].reshape(3, 3))
    np.maximum(out, 0, out=out)
    return out


@program
def recursive_filter(x):
    y = np.zeros(6)
    for n in range(6):
        y[n] = sum(x[k] * DATA[n - k, 0] for k in range(3) if n >= k) - 0.3 * x[3] * y[n - 1]
    return np.r_[0, y, x[4], 1:3]


@program
def piecewise_by_vectorize(x):
    @np.vectorize
    def potential(r, depth):
        return depth * r**2 if r < 1 else depth * (2 * r - 1)

    return potential(x, x[0]) + potential(GRID, depth=x[1])


@program
def checks_its_arguments(x):
    def ackley(v, scale):
        if not isinstance(v, np.ndarray):
            raise TypeError("need an array")
        assert np.isscalar(scale) and isinstance(scale, (int, np.floating)) and v.ndim == 1
        v = np.asarray_chkfinite(v)
        return -scale * np.exp(-0.2 * np.sqrt(np.mean(v**2))) - np.exp(np.mean(np.cos(v)))

    return ackley(np.ascontiguousarray(x[::2]), np.float64(x[1]))


@program
def table_lookup(x):
    cells = (x * 5).astype(int)
    first = int(x[0] * 5)
    return PULSE[cells] * (x * 5 - cells) + GRID[first] * x[1] + round(x[2]) + math.floor(x[3])


@program
def polynomial_series(x):
    series = np.polynomial
    return series.chebyshev.chebval(GRID, x[:4]) + series.legendre.legval(x, [1, 2, 3])


@program
def parameters_in_a_dataclass(x):
    @dataclass
    class Spring:
        k: float
        rest: np.ndarray

    springs = [Spring(k, np.array((k, 1.0))) for k in x[:3]]
    energies = np.fromiter((s.k * np.hypot(*s.rest) for s in springs), float)
    return np.prod(sorted(energies)[:2]) + np.average(energies, weights=[x[4], 1, x[5]])
