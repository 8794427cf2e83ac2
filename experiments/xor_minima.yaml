# @package _global_
# How many minima has XOR, and how does that change with width, weight decay and the starting scale?
# Shows: TBD
# Small: population.inits=8 train.epochs=2 model.hidden=[2] init.scale=2
optimizer:
  lr: 0.5
population:
  inits: 500
census:
  enabled: true

figures:
  draw:
    - outcome: {metric: minima_found, x: loss.l2}
    - shares: {where: {init.scale: 2}}

hydra:
  sweeper:
    params:
      model.hidden: "[2],[3],[4]"
      loss.l2: 1e-5,1e-4,1e-3
      init.scale: 0.5,2
