import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from basinlab.analysis.levels import duplicate_ids


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=3), elements=st.sampled_from([0.0, -0.0, 1.0, 1e-300]))
)
def test_ids_are_equal_exactly_where_rows_are(rows):
    ids = duplicate_ids(rows)
    assert (ids[:, None] == ids).tolist() == [[np.array_equal(a, b) for b in rows] for a in rows]
