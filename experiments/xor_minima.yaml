# @package _global_
# How many minima does XOR have, and how does that change with width, weight decay and the init scale?
# Shows: Under light weight decay a wider network has more minima, and their number falls as the decay grows.
#   The counts are of minima found from 500 initializations, so they are lower bounds.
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
    - shares: {where: {init.scale: 2, loss.l2: 1.0e-4}}

hydra:
  sweeper:
    params:
      model.hidden: "[2],[4],[6]"
      loss.l2: 1e-5,1e-4,1e-3
      init.scale: 0.5,2
