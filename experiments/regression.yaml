# @package _global_
# How many hidden units does it take to fit three periods of a sine?
# Shows: Each tanh unit supplies one rise or fall, so as the width grows the error drops towards the noise
#   level, 0.05. Linear hidden units, the control, give the same straight line at every width.
# Small: population.inits=8 train.epochs=20 model.hidden=[4]
defaults:
  - override /data: curve
  - override /optimizer: adam

data:
  cycles: 3
  size: 150
  validation_fraction: 0.3
  standardize: true
order:
  batch_size: 7
optimizer:
  lr: 0.02
  schedule: cosine
init:
  scale: 1
population:
  inits: 64
train:
  epochs: 1000
census:
  enabled: false

figures:
  draw:
    - functions: {where: {model.hidden: [[2], [4], [16]]}}
    - outcome: {x: model.hidden}

hydra:
  sweeper:
    params:
      model.activation: tanh,linear
      model.hidden: "[1],[2],[4],[8],[16]"
