# @package _global_
# Does the order of XOR's four examples decide which minimum training finds?
# Shows: The same 200 initializations are trained under all 24 orders. At a learning rate of 0.1 the
#   initialization decides: two orders take it to different minima only 0.5% of the time. At a learning rate of
#   10 they do so 50% of the time, and two initializations under one order reach different minima 70% of the
#   time. Yet no order is much better than another. The order's own share of the variance stays under 1%, and
#   what grows is its interaction with the initialization.
# Small: population.inits=4 train.epochs=20 optimizer.lr=0.2,5 effects.pairs=4
defaults:
  - override /order: all

loss:
  l2: 1.0e-4
init:
  scale: 2
population:
  inits: 200
train:
  epochs: 2000
census:
  enabled: true

figures:
  draw:
    - flip_rates
    - variance_shares
    - starts_by_orders: {where: {optimizer.lr: [0.2, 1, 5, 10]}}

hydra:
  sweeper:
    params:
      optimizer.lr: 0.1,0.2,0.5,1,2,5,10
