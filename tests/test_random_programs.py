"""Compiled against eager, on random programs and their gradients."""

import numpy as np
import optree
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from random_programs import (
    SMOOTH_STEPS,
    arguments,
    assert_same,
    program,
    smooth_arguments,
    with_gradients,
)

from autodiff.codegen.program import Program
from autodiff.compiler.recorder import graph_of
from autodiff.core.errors import TracingError


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
@settings(max_examples=100)
@given(seed=st.integers(0, 2**32), differentiated=st.booleans())
def test_compiled_equals_eager(library, seed, differentiated):
    f = with_gradients(program(seed)) if differentiated else program(seed)
    args = [pytest.importorskip(library).asarray(x) for x in arguments(seed)]
    before = [x.copy() for x in args]
    with np.errstate(all="ignore"):
        try:
            want = optree.tree_leaves(f(*args))
        except TracingError:  # it wrote a traced value into a copy of a plain argument
            reject()
        compiled = Program(graph_of(f, *args))
    for _ in range(2):  # the second run starts with the first one's leftovers in its memory
        assert_same(compiled(args), want)
    assert_same(args, before)


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), differentiated=st.booleans())
def test_compiled_equals_eager_on_complex_numbers(library, seed, differentiated):
    f = program(seed, 8, SMOOTH_STEPS)
    f = with_gradients(f) if differentiated else f
    args = [pytest.importorskip(library).asarray(x) for x in smooth_arguments(seed)]
    try:
        want = optree.tree_leaves(f(*args))
    except TracingError:
        reject()
    assert_same(Program(graph_of(f, *args))(args), want)
