"""Seeded Hypothesis tests over shapes, slices and raw strides."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.lib.stride_tricks import as_strided
from support.data import ALL_TYPES, assert_equal, exact, small
from support.layouts import LAYOUTS, laid_out, only_writes

from cachegemm import gemm

layouts = st.sampled_from(list(LAYOUTS))
shapes = hnp.mutually_broadcastable_shapes(
    signature="(m?,k),(k,n?)->(m?,n?)", max_dims=2, min_side=0, max_side=19
)


@settings(max_examples=300)
@given(shapes, st.sampled_from(ALL_TYPES), layouts, layouts, layouts)
def test_any_shapes_in_any_layouts(shapes, dtype, left, right, target):
    a, b = (small(shape, dtype, seed) for seed, shape in enumerate(shapes.input_shapes))
    out = laid_out(np.ones(shapes.result_shape, dtype), target)
    with only_writes(out):
        gemm(laid_out(a, left), laid_out(b, right), out, beta=1)
    assert_equal(out, exact(a, b) + 1)


def view_of(memory, shape):
    """Draw a view from the middle of `memory` with any small strides, overlapping or not."""
    steps = st.tuples(*[st.integers(-30, 30)] * len(shape))
    return st.builds(
        lambda start, steps: as_strided(memory[start:], shape, [4 * step for step in steps]),
        st.integers(950, 1050),
        steps,
    )


@pytest.mark.slow
@settings(max_examples=500)
@given(st.data(), *[st.integers(1, 12)] * 3, st.sampled_from([0, 1]))
def test_any_three_views_of_one_buffer(data, m, n, k, beta):
    memory = small(2000)
    a, b, out = (data.draw(view_of(memory, shape)) for shape in [(m, k), (k, n), (m, n)])
    offsets = np.add.outer(np.arange(m) * out.strides[0], np.arange(n) * out.strides[1])
    if len(np.unique(offsets)) < out.size:
        with pytest.raises(ValueError, match="overlaps itself"):
            gemm(a, b, out, beta=beta)
        assert_equal(memory, small(2000))
    else:
        expected = exact(a, b) + beta * out
        assert_equal(gemm(a, b, out, beta=beta), expected)
