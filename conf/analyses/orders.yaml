# @package _global_
# docs/config.md describes these keys.
examples:
  enabled: false
  sample: auto  # the number of members that are evaluated
  bins: 50      # the last epoch is cut into at most this many parts
forks:
  enabled: auto  # on with order.fork_epoch or order.rejoin_epoch
