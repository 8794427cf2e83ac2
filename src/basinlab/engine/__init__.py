"""Trains populations of small networks. It takes arrays and returns arrays, and reads no config.

A **member** is one training run, and a **cell** is one configuration with all its members. Members are
grouped twice for speed:

- A **block** is the members that are computed together, as a vectorized operation. Its size is its width.
- A **part** is the blocks that one call of a compiled program trains, one after another. Parts are what
  threads and workers share out.

A **layout** gives these sizes, and says where a block's arrays keep the member axis. In **lanes** it is the
last axis, so that each member has one lane of the processor's vector registers.

Begin with `job.py` (what to train), `loop.py` (the compiled loop) and `training.py` (the code that calls it).
"""
