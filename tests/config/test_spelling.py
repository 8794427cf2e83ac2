from hypothesis import given
from hypothesis import strategies as st

from basinlab.config.grammar import parsed
from basinlab.config.spelling import override

TEXT = st.text("aN1e.-_:/ ,'\"\\[]{}()=é#", max_size=6) | st.sampled_from(
    ["null", "True", "inf", "NaN", "1e3"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@given(VALUES)
def test_hydra_reads_back_the_value_that_was_written(value):
    read = parsed(override("key", value))
    assert not read.is_sweep_override() and repr(read.value()) == repr(value)
