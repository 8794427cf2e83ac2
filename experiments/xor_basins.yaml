# @package _global_
# What happens to the basins of a 2-2-1 network on XOR as the learning rate grows, under full-batch descent and
# SGD?
# Shows: Each pixel is an initialization in one plane of weight space, coloured by the minimum that it settles
#   into. At a learning rate of 1 the two methods have much the same smooth basins. As the learning rate grows,
#   the boundaries break up and the basin entropy rises. This happens sooner under SGD, which makes four updates
#   an epoch where full-batch descent makes one. At a learning rate of 16 SGD never comes to rest, and its map
#   shows only where the last update left each member. All pixels of an SGD map share one example order.
# Small: init.resolution=8 train.epochs=2
defaults:
  - override /init: plane

init:
  axes: random
  scale: 1.0
  extent: 8.0
  resolution: 128
loss:
  l2: 0.001  # with no decay, every run on XOR drifts to infinite weights
train:
  epochs: 300
census:
  enabled: true
figures:
  draw:
    - basin_map
    - map_numbers
    - map_numbers: {number: uncertainty_exponent}

hydra:
  sweeper:
    params:
      order: batch,reshuffle
      optimizer.lr: 1,4,16
