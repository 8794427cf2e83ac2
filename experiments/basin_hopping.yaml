# @package _global_
# How long does one logistic unit take to leave its poor minimum, at each learning rate and in each example
# order?
# Shows: Members are initialized near the poor minimum, and escape by crossing the top of the loss barrier. When
#   examples are drawn with replacement, the survival curves follow the recursion of Orr and Leen (1992), and
#   the median escape time falls from about 800 updates at a learning rate of 155 to 8 at 250. Shuffled orders
#   need a higher learning rate, because they cannot draw one example many times in a row. Full-batch descent
#   does not escape at these learning rates.
# Small: population.inits=8 train.epochs=20 optimizer.lr=200,250 order=replacement
defaults:
  - override /data: file
  - override /model: soft_threshold

data:
  _target_: basinlab.problems.two_minima
  task: regression
  standardize: false
model:
  bias: false
init:
  center: [-1.56939733]  # the poor minimum
  scale: 0.1
population:
  inits: 2000
train:
  epochs: 1000
  basin_high: -0.53071622  # the top of the barrier between the two minima
  precision: float64
census:
  enabled: false

figures:
  draw:
    - survival: {where: {order.name: replacement}}
    - escape_medians

hydra:
  sweeper:
    params:
      order: replacement,reshuffle,cyclic,batch
      optimizer.lr: 150,155,160,170,180,200,250
