# @package _global_
# How often does a ReLU student network of its teacher's size end in a spurious minimum?
# Shows: The share of initializations that reach the global minimum falls quickly with the number of units k.
#   Safran and Shamir (2018) found 99.7, 94.5, 87.4, 78.2, 65.4 and 41.5% for k = 6, 7, 8, 9, 10 and 12.
# Small: population.inits=4 train.epochs=200 model.k=3 init.scale=0.5
defaults:
  - override /data: none
  - override /order: batch

model:
  _target_: basinlab.landscapes.SafranShamir
  k: 6
optimizer:
  lr: 0.1
population:
  inits: 1000
train:
  epochs: 20000
  precision: float64
  stop_grad: 1.0e-9
census:
  enabled: true
sweep:
  together: [model.k, init.scale]

figures:
  draw:
    - outcome: {metric: best_share, x: model.k}

hydra:
  sweeper:
    params:
      model.k: 6,7,8,9,10,12
      init.scale: 0.408248,0.377964,0.353553,0.333333,0.316228,0.288675  # 1/√k
