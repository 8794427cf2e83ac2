# @package _global_
# How does the landscape of XOR change with width and weight decay, and where in it does training end?
# Shows: With two hidden units, the lowest path between the two solutions climbs through the poor minima, where
#   38% to 50% of the members get stuck. A third unit removes those minima, and the solutions then join at a loss
#   within 40% of the best. More weight decay leaves fewer minima. Zero weights are a minimum of every one of
#   these landscapes, though almost no member reaches it.
# Small: population.inits=8 train.epochs=2 model.hidden=[2] loss.l2=1e-4 saddles.steps=3000
optimizer:
  lr: 1
init:
  scale: 2
population:
  inits: 500
saddles:
  enabled: true

figures:
  draw:
    - disconnectivity: {columns: 3}
    - minimum_functions: {where: {model.hidden: [2], loss.l2: 1.0e-4}}

hydra:
  sweeper:
    params:
      loss.l2: 1e-4,1e-3
      model.hidden: "[2],[3],[4]"
