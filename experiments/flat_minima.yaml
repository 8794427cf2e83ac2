# @package _global_
# Can the batch size alone decide between two minima of equal loss and equal sharpness?
# Shows: Yes. In the example of Wu, Ma and E (2018), both minima have the sharpness 2, so full-batch descent
#   (batch size 2) stays in either up to a learning rate of 1. At w = 1 the two examples have very different
#   curvatures, and SGD on single examples is linearly unstable there above a learning rate of 0.552. It leaves
#   23% of the members there at 0.54, and none at 0.58.
# Small: population.inits=8 train.epochs=20 optimizer.lr=0.3,0.7
defaults:
  - override /data: file
  - override /init: uniform

data:
  _target_: basinlab.problems.wu_ma_e
  task: regression
  standardize: false
model:
  _target_: basinlab.landscapes.WuMaE
  output: linear
init:
  scale: 2
population:
  inits: 1000
train:
  epochs: 1000
  precision: float64
census:
  enabled: true
  barriers: 0

figures:
  draw:
    - sgd_stability

hydra:
  sweeper:
    params:
      order.batch_size: 1,2
      optimizer.lr: 0.2,0.3,0.4,0.5,0.54,0.58,0.6,0.7,0.8,0.9,0.96,1.04,1.1
