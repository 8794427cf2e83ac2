# @package _global_
# How sharp does full-batch gradient descent make a network?
# Shows: The sharpness rises until it reaches 2/lr, where descent turns unstable, and then hovers there (Cohen
#   et al. 2021). On digits, it averages 4.02, 3.36 and 2.89 over the second half of training at the learning
#   rates 0.5, 0.6 and 0.7, whose limits are 4, 3.33 and 2.86. The loss keeps falling meanwhile.
#   At a learning rate of 0.25 the sharpness peaks at 5.2 by itself, and never reaches its limit of 8.
# Small: population.inits=2 train.epochs=4 train.record_every=2 optimizer.lr=0.25,0.6 model.hidden=[2]
defaults:
  - override /data: digits
  - override /order: batch

data:
  train_size: 0.3
model:
  hidden: [16]
  output: linear
population:
  inits: 8
train:
  epochs: 2000
  metrics: [sharpness]
  record_every: 20
census:
  enabled: false

figures:
  draw:
    - edge_of_stability: {log: none}
    - curves: {log: "y"}

hydra:
  sweeper:
    params:
      optimizer.lr: 0.25,0.5,0.6,0.7
