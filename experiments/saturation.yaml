# @package _global_
# How much longer does a sigmoid unit take to learn when it starts on its flat rails?
# Shows: Under squared error the gradient carries the sigmoid's slope, which vanishes on the rails. Past scale 4
#   the median time soars, and at 16 most members have not learned OR in 50,000 epochs (the triangle).
#   Cross-entropy cancels that slope, and barely notices. The goal is a loss of 0.02, each on its own scale.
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
