# @package _global_
# How fast does full-batch gradient descent train a linear unit, and at what learning rate does it stop working?
# Shows: Each epoch multiplies each eigenmode of the error by 1 − lr·λ, so convergence is exponential. With
#   eigenvalues λ from 0.5 to 2, training is fastest at a learning rate of 0.8, stalls at 2/λmax = 1, and
#   diverges beyond that.
# Small: population.inits=8 optimizer.lr=0.1,0.5,0.8,0.99,1,1.01,1.1
defaults:
  - override /data: linear
  - override /model: adaline
  - override /order: batch

data:
  noise: 0.0  # the optimum's loss is 0, so an exponential is a straight line on a log axis
init:
  scale: 1
train:
  epochs: 64
  precision: float64
census:
  enabled: false

figures:
  draw:
    - stability
    - curves: {log: "y", where: {optimizer.lr: [0.1, 0.5, 0.8, 1, 1.1]}}

hydra:
  sweeper:
    params:
      optimizer.lr: 0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,0.95,0.99,1,1.01,1.05,1.1,1.2
