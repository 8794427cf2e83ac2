# @package _global_
# docs/config.md describes these keys.
connectivity:
  enabled: auto    # on where census.enabled=auto skips the census, or the census cannot place most members
  align: auto      # false, weights, activations, or true for every known symmetry
  repair: false    # restore each hidden unit's mean and variance along the line
  tolerance: auto  # a lower barrier does not count: 0.02 in error, or 2% of the loss of predicting the mean
  sample: auto     # cluster this many members: all with enabled=true, and else as many as are cheap
  pairs: auto      # measure at most this many lines
  rows: 2048       # barriers are measured on at most this many examples of each set
