"""Find the stiffest cantilever that can be made of 40% of a plate's material.

`compliance` is a finite-element model in ordinary SciPy: it filters the densities, assembles the
stiffness matrix and solves. Its gradient costs one more solve with the same factors.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve
from tqdm import trange

import autodiff as ad

VOLUME, PENALTY, VOID, POISSON = 0.4, 3, 1e-9, 0.3


def element_stiffness():
    """Of a unit square in plane stress, by Gauss quadrature. Its corners go anticlockwise."""
    material = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]])
    xs, ys = np.array([-1, 1, 1, -1]), np.array([-1, -1, 1, 1])
    total = np.zeros((8, 8))
    for x, y in zip(xs / np.sqrt(3), ys / np.sqrt(3)):
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = xs * (1 + ys * y) / 2
        strain[1, 1::2] = strain[2, ::2] = ys * (1 + xs * x) / 2
        total += strain.T @ material @ strain / 4
    return total / (1 - POISSON**2)


class Cantilever:
    """A plate that is clamped on the left, and pulled down in the middle of its right edge."""

    def __init__(self, width, height):
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], -1)
        unknowns = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
        self.rows, self.columns = np.repeat(unknowns, 8), np.tile(unknowns, 8).ravel()
        self.element = element_stiffness().ravel()
        self.free = np.arange(2 * (height + 1), 2 * nodes.size)
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[-1, height // 2] + 1] = -1

    def compliance(self, design):
        modulus = VOID + (1 - VOID) * densities(design) ** PENALTY
        entries = np.outer(modulus, self.element).ravel()
        stiffness = sparse.coo_array((entries, (self.rows, self.columns))).tocsc()
        load = self.load[self.free]
        return load @ spsolve(stiffness[self.free][:, self.free], load)


def densities(design):
    """Blurred, since a checkerboard would look stiffer to these elements than it is."""
    return ndimage.gaussian_filter(design, 0.8)


def improved(design, slope):
    """A step by the optimality criteria, with the multiplier that keeps the volume."""

    def step(multiplier):
        wanted = design * np.sqrt(np.maximum(-slope, 0) / np.exp(multiplier))
        return np.clip(wanted, np.maximum(design - 0.2, 1e-3), np.minimum(design + 0.2, 1))

    return step(optimize.brentq(lambda multiplier: step(multiplier).mean() - VOLUME, -50, 50))


def optimise(width, height, iterations):
    """The densities, and the compliance before each step."""
    value_and_grad = ad.jit(ad.value_and_grad(Cantilever(width, height).compliance))
    design, history = np.full((width, height), VOLUME), []
    for _ in (bar := trange(iterations, desc="Optimising")):
        compliance, slope = value_and_grad(design)
        design = improved(design, slope)
        history.append(compliance)
        bar.set_postfix(compliance=f"{compliance:.1f}", refresh=False)
    return densities(design), history


def plot(density, history):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    shape, progress = figure.subplots(1, 2, width_ratios=[2, 1])
    width, height = density.shape
    shape.imshow(density.T, "gray_r", vmin=0, vmax=1, origin="lower", extent=(0, width, 0, height))
    shape.axvline(0, color="steelblue", linewidth=6)
    tail, tip = (width, height / 2), (width, height / 5)
    shape.annotate("", tip, tail, arrowprops={"color": "darkorange"})
    shape.set(title="Clamped on the left, loaded at the arrow", xlim=(0, 1.03 * width))
    shape.set_axis_off()
    progress.plot(history)
    progress.set(title="Compliance", xlabel="iteration", ylim=0)
    return figure


def main(picture, width=120, height=60, iterations=60):
    density, history = optimise(width, height, iterations)
    print(f"The compliance fell from {history[0]:.1f} to {history[-1]:.1f}")
    plot(density, history).savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", default="topology_optimisation.png")
    main(parser.parse_args().picture)
