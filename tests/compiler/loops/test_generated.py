"""Random programs with loops, branches and writes, against plain Python and eager mode."""

import runpy

import loop_programs
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import autodiff as ad
from autodiff.compiler.loops import passes


@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), budget=st.sampled_from([2**29, 2**12]))
@example(seed=1, budget=2**12)
def test_compiled_equals_plain_and_eager(tmp_path_factory, seed, budget):
    path = tmp_path_factory.mktemp("program") / "program.py"
    path.write_text(loop_programs.text(seed), "utf-8")
    f, rng = runpy.run_path(str(path))["f"], np.random.default_rng(seed)
    compiled, usual, passes.BUDGET = ad.jit(ad.value_and_grad(f)), passes.BUDGET, budget
    try:
        for _ in range(3):
            args = rng.uniform(-0.9, 0.9, 4), rng.normal(size=40)
            value, gradient = compiled(*args)
            np.testing.assert_allclose(value, f(*args), rtol=1e-9)
            np.testing.assert_allclose(gradient, ad.grad(f)(*args), rtol=1e-6, atol=1e-9)
    finally:
        passes.BUDGET = usual
    assert seed != 1 or ": compiled" in compiled.explain()
