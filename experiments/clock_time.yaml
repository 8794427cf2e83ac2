# @package _global_
# As a data set grows, which lowers the loss soonest: full-batch, minibatch or single-example descent?
# Shows: All three use the same learning rate. Full-batch descent needs about the same number of epochs at every
#   size, so its cost grows with the data. Single-example descent needs about the same number of examples, and
#   with 1,024 examples or more it is nearly done in one epoch, though gradient noise then keeps its loss up. An
#   example costs less time in a large batch, which narrows the gap in seconds but does not close it.
# Small: train.epochs=2,2,2 data.size=64
defaults:
  - override /data: curve

model:
  hidden: [16]
optimizer:
  lr: 0.05
population:
  inits: 16  # one full block of members, who share its measured time equally
census:
  enabled: false
timing:
  enabled: true

figures:
  draw:
    - loss_by_examples: {panels: [data.size]}
    - loss_by_seconds: {panels: [data.size]}

sweep:
  together: [order, order.batch_size, train.epochs]

hydra:
  sweeper:
    params:
      data.size: 128,1024,8192
      order: reshuffle,reshuffle,batch
      order.batch_size: 1,32,8192
      train.epochs: 200,1000,4000
