"""The finite-element model against beam theory and differences, and the design that it gives."""

import numpy as np
import pytest
from derivatives import differences
from numpy.testing import assert_allclose

import autodiff as ad

example = pytest.importorskip("examples.topology_optimisation", exc_type=ModuleNotFoundError)


def test_a_solid_beam_bends_as_theory_says():
    assert_allclose(example.Cantilever(80, 8).compliance(np.ones((80, 8))), 4 * 10**3, rtol=0.02)


def test_the_gradient():
    compliance = example.Cantilever(4, 2).compliance
    design = np.linspace(0.3, 0.9, 8).reshape(4, 2)
    assert_allclose(ad.grad(compliance)(design), differences(compliance, design), rtol=1e-6)


@pytest.mark.filterwarnings("error::autodiff.JitWarning")
def test_the_design_is_stiffer_with_the_same_material(tmp_path):
    density, history = example.optimise(24, 12, 15)
    assert history[-1] < history[0] / 2
    assert_allclose(density.mean(), example.VOLUME)
    example.plot(density, history).savefig(tmp_path / "design.png")
    assert (tmp_path / "design.png").read_bytes().startswith(b"\x89PNG")
