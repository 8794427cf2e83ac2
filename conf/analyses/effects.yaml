# @package _global_
# docs/config.md describes these keys.
effects:
  enabled: auto  # on where population.orders is 2 or more
  columns: auto  # metrics whose variance is split: the loss and a held-out score. The first ranks orders
  pairs: auto    # pairs that share an initialization, and as many that share an order or nothing; by cost
  same_init_pairs: auto  # another number for the pairs that share an initialization
  rows: 2048     # barriers are measured on at most this many examples of each set
  align: false   # match two members' hidden units first: weights, activations, or true for every symmetry
  repair: false  # restore each hidden unit's mean and variance along the line
escape:
  enabled: auto  # on with train.basin_low or train.basin_high
theory:
  enabled: auto  # on for an Adaline of at most 256 inputs
timing:
  enabled: false
