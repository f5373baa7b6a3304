"""Recover a plate's conductivity, heat loss and heater from noisy temperature readings.

`simulate` is an explicit finite-difference scheme in ordinary in-place NumPy. It knows nothing of
differentiation: its buffers, slices and masks are traced as they are.
"""

import numpy as np

import autodiff as ad

NAMES = ("conductivity, left", "conductivity, right", "heat loss", "heater power")
TRUTH = np.array([0.8, 0.3, 0.05, 2.0])
CELLS, STEPS, DT = 12, 40, 0.2


def simulate(left, right, loss, power):
    """The temperature of a plate of two materials, at every tenth step."""
    conductivity = np.empty((CELLS, CELLS))
    conductivity[:, : CELLS // 2] = left
    conductivity[:, CELLS // 2 :] = right
    across = (conductivity[:, 1:] + conductivity[:, :-1]) / 2
    down = (conductivity[1:] + conductivity[:-1]) / 2
    row, column = np.indices((CELLS, CELLS)) - (CELLS - 1) / 2
    is_heated = row**2 + column**2 < 6

    u = np.zeros((CELLS, CELLS))
    readings = np.empty((STEPS // 10, CELLS, CELLS))
    for step in range(STEPS):
        flow_across, flow_down = across * np.diff(u, axis=1), down * np.diff(u, axis=0)
        u *= 1 - DT * loss
        u[:, :-1] += DT * flow_across
        u[:, 1:] -= DT * flow_across
        u[:-1] += DT * flow_down
        u[1:] -= DT * flow_down
        u[is_heated] += DT * power
        u[0] = 0  # the top edge is cooled
        if step % 10 == 9:
            readings[step // 10] = u
    return readings


def misfit(logs, seen):
    """The parameters are positive and differ in size, so the descent is on their logarithms."""
    return np.mean((simulate(*np.exp(logs)) - seen) ** 2)


def recover(seen, iterations=150):
    """Gradient descent, with the step length of Barzilai and Borwein."""
    value_and_grad = ad.value_and_grad(misfit)
    logs, rate = np.log([0.5, 0.5, 0.1, 1.0]), 0.1
    error, gradient = value_and_grad(logs, seen)
    for _ in range(iterations):
        if np.linalg.norm(gradient) < 1e-5:
            break
        step = np.clip(-rate * gradient, -0.2, 0.2)  # a long one could make the scheme unstable
        logs, before = logs + step, gradient
        error, gradient = value_and_grad(logs, seen)
        change = gradient - before
        rate = abs(step @ change) / (change @ change)
    return np.exp(logs), error


def main():
    seen = simulate(*TRUTH)
    seen += np.random.default_rng(0).normal(scale=0.02, size=seen.shape)
    found, error = recover(seen)
    print(f"{'parameter':<20} {'true':>6} {'found':>7}")
    for name, true, value in zip(NAMES, TRUTH, found):
        print(f"{name:<20} {true:6.3f} {value:7.3f}")
    print(f"Root mean square misfit {np.sqrt(error):.4f}, with noise of 0.02")


if __name__ == "__main__":
    main()
