# @package _global_
# docs/saddles.md describes these keys.
saddles:
  enabled: false
  steps: auto  # the budget of the search, in evaluations of the Hessian; auto follows from the sizes
  seed: 0      # of the points at which searches begin

hops:
  enabled: false  # needs saddles.enabled=true
  members: 64     # that begin in each minimum
  minima: 8       # begin in at most this many: those that the cell reached most often, and then the lowest
  epochs: auto    # train.epochs
  checks: 32      # the number of epochs at which the members' basins are found
