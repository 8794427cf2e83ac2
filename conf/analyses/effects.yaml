# @package _global_
# docs/config.md describes these keys.
effects:
  enabled: auto  # on where population.orders is 2 or more
  columns: auto  # metrics whose variance is split: the loss and a held-out score. The first ranks orders
  pairs: auto    # pairs that share an initialization, and as many that share an order: 32 to 200, by cost
  rows: 2048     # a loss barrier is measured on at most this many training examples
  align: false   # match two members' hidden units before measuring their distance and barrier
escape:
  enabled: auto  # on with train.basin_low or train.basin_high
theory:
  enabled: auto  # on for an Adaline of at most 256 inputs
timing:
  enabled: false
