# @package _global_
# Why does one sigmoid unit learn so slowly from large weights?
# Shows: The figure shows the loss of a logistic unit with one weight and with two, on the examples of Auer,
#   Herbster and Warmuth (1995). Away from the origin the unit saturates, and the loss flattens into plateaus.
#   With two weights, the floor of each narrow valley is such a plateau too. A weight that is initialized on a
#   plateau hardly moves, under either SGD or full-batch descent, while one that is initialized nearer the
#   origin reaches a minimum.
# Small: train.epochs=2 surface.resolution=8
defaults:
  - override /data: file
  - override /model: soft_threshold
  - override /init: uniform

data:
  _target_: basinlab.problems.two_minima
  axes: 1
  task: regression
  standardize: false
model:
  bias: false
init:
  scale: 12.0
optimizer:
  lr: 0.25
population:
  inits: 12
train:
  epochs: 1000
census:
  enabled: false
surface:
  enabled: true
  members: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
  extent: 12.5
  resolution: 301
  points: 500
figures:
  draw:
    - surface: {panels: [surface.axes]}

sweep:
  together: [data.axes, surface.axes, surface.center]
hydra:
  sweeper:
    params:
      data.axes: 1,2
      surface.axes: "[0],[0,1]"
      surface.center: "[0],[0,0]"
