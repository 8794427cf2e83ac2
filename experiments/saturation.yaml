# @package _global_
# How much longer does a sigmoid unit take to learn when it is saturated at initialization?
# Shows: Under squared error the gradient is proportional to the sigmoid's slope, which vanishes where the unit
#   saturates. Above an init scale of 4 the median time to learn rises steeply, and at 16 most members have not
#   learned OR in 50,000 epochs (the triangle in the figure). Cross-entropy cancels that slope, and is barely
#   affected. A member has learned once its loss, whether squared error or cross-entropy, reaches 0.02.
# Small: population.inits=64 init.scale=0.5,4,16 train.epochs=5000
defaults:
  - override /data: or
  - override /model: soft_threshold
  - override /order: batch

optimizer:
  lr: 4
population:
  inits: 1000
train:
  epochs: 50000
  stop_loss: 0.02
census:
  enabled: false
escape:
  enabled: true

figures:
  draw:
    - outcome: {metric: escape_median}
    - outcome: {metric: converged}

hydra:
  sweeper:
    params:
      loss: mse,cross_entropy
      init.scale: 0.25,0.5,1,2,3,4,5,6,8,16
