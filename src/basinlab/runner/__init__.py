"""Plans a sweep, trains and measures its cells, and stores them.

It is not called `run`, because importing it would then replace the function `basinlab.run`.
"""
