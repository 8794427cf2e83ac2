"""The array types that recur in the census's signatures. They are not checked at run time.

The axis `weights` runs over a member's flat weight vector, whose length formulas call P. NumPy arrays have
a row for each member. Compiled code works on a *block* of members instead, which has the members on its last
axis, so that each occupies one of the processor's vector `lanes`.

`WeightMatrix` and `FlatWeights` are the engine's, in engine/shapes.py.
"""

import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Shaped

WeightVector = Float[np.ndarray, " weights"]
MemberFloats = Float[np.ndarray, " members"]
MemberInts = Int[np.ndarray, " members"]
MemberMask = Bool[np.ndarray, " members"]
Verdicts = Shaped[np.ndarray, " members"]  # strings of `VERDICTS`

LaneFloats = Float[Array, " lanes"]
WeightBlock = Float[Array, "weights lanes"]
HessianBlock = Float[Array, "weights weights lanes"]
