"""The array types that recur in the engine's signatures. They are not checked at run time.

The axes are `members`, `examples`, `inputs` and `outputs` (the sizes of one example and of its target), and
`weights` (the length of a member's flat weight vector). `*members` marks an axis that may be absent.
"""

import numpy as np
from jax import Array
from jaxtyping import Float, Int, UInt32

Scalar = Float[Array, ""]
Index = UInt32[Array, ""]
PerMember = Float[Array, " members"]
PerOutput = Float[Array, " outputs"]
FlatWeights = Float[Array, " weights"]
KeyData = UInt32[Array, " 2"]  # a random key as two 32-bit words
Streams = UInt32[Array, "2 members"]  # such a key for each member
EpochIndices = UInt32[Array, "examples *members"]  # without the member axis, all members share them

# These are on the host.
MemberIds = Int[np.ndarray, " members"]
WeightMatrix = Float[np.ndarray, "members weights"]
