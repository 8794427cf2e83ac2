# @package _global_
# What does it cost to descend a quadratic bowl one example at a time?
# Shows: Full-batch descent moves smoothly to the minimum. LMS (SGD on single examples) follows the same route
#   on average, but never comes to rest. Its loss stays above the optimum's by a fraction c/(1 − c), where c = Σ
#   lr·λ / (2(1 − lr·λ)) is summed over the Hessian's eigenvalues λ.
# Small: population.inits=64 data.size=500 optimizer.lr=0.01,0.1 surface.resolution=21
defaults:
  - override /data: linear
  - override /model: adaline
  - override /order: replacement

data:
  size: 4000  # enough examples that their fourth moments are near a Gaussian's, as the theory assumes
  noise: 1.0
model:
  bias: false
init:
  scale: 2
population:
  inits: 2000
train:
  epochs: 1
census:
  enabled: false
surface:
  enabled: true
  axes: [0, 1]

figures:
  draw:
    - surface: {where: {optimizer.lr: [0.01, 0.1]}}
    - excess_error

hydra:
  sweeper:
    params:
      optimizer.lr: 0.003,0.01,0.03,0.1,0.15
