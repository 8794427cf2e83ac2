# @package _global_
# Can a single logistic unit have many minima?
# Shows: Two training examples from Auer, Herbster and Warmuth (1995) give a unit with one weight two minima.
#   Repeating them along d input axes gives 2ᵈ minima, and the census finds them all. Each weight ends in its
#   poor minimum with probability 0.4115, so the share of members in the best minimum falls as 0.5885ᵈ.
# Small: population.inits=8 train.epochs=2 data.axes=1,2
defaults:
  - override /data: file
  - override /model: soft_threshold
  - override /order: batch
  - override /init: uniform

data:
  _target_: basinlab.problems.two_minima
  axes: 1
  task: regression
  standardize: false
model:
  bias: false
optimizer:
  lr: 0.2
init:
  scale: 3
population:
  inits: 4000
census:
  enabled: true

figures:
  draw:
    - shares: {where: {data.axes: [1, 2, 3]}}
    - outcome: {metric: best_share}

hydra:
  sweeper:
    params:
      data.axes: 1,2,3,4,5
