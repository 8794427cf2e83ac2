"""Linear connectivity: whether the straight line between two trained networks crosses a barrier.

`lines` evaluates the line, after `aligning` has matched the hidden units and with the `corrections` of its
points. `measures` turns a line into barriers, and `clusters` groups a population by them.
docs/connectivity.md gives the method.
"""
