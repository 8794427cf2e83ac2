# @package _global_
# How fast does the error that an order leaves shrink with the learning rate?
# Shows: With equal curvatures the squared error goes as the rate to the power 1 under independent draws, 2
#   under one shuffle, 3 under fresh shuffles and 5 under flip-flop. Unequal curvatures add a bias that goes
#   as the square. It takes over from flip-flop below a rate of 0.01, and from reshuffling only below these
#   rates.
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
  epochs: 20000  # from the optimum; at the lowest rate the start is forgotten by a factor of e⁻¹⁰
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
