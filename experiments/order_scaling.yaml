# @package _global_
# For each example order, how fast does the stationary error of SGD shrink with the learning rate?
# Shows: Where all examples have the same curvature, the squared error scales as the learning rate to the power
#   1 for draws with replacement, 2 for a single shuffle, 3 for reshuffling and 5 for flip-flop. Unequal
#   curvatures add a bias that scales as the square of the learning rate. That bias dominates flip-flop's error
#   below a learning rate of 0.01, and reshuffling's only below the learning rates in this sweep.
# Small: population.inits=8 train.epochs=20 optimizer.lr=0.01,0.1 order=reshuffle data.curvatures=equal
defaults:
  - override /data: file
  - override /model: adaline
  - override /init: zeros

data:
  _target_: basinlab.problems.five_quadratics
  curvatures: equal
  task: regression
  standardize: false
model:
  bias: false
population:
  inits: 512
train:
  epochs: 20000  # from the optimum; at the lowest learning rate its influence decays by e⁻¹⁰
  precision: float64
census:
  enabled: false

figures:
  draw:
    - stationary_error: {panels: [data.curvatures]}

hydra:
  sweeper:
    params:
      data.curvatures: equal,unequal
      order: replacement,shuffle_once,reshuffle,flip_flop
      optimizer.lr: 0.0001,0.0003,0.001,0.003,0.01,0.03,0.1
