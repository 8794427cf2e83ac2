# @package _global_
# Does SGD avoid the poor minima of XOR that trap full-batch descent, and at which learning rates?
# Shows: It does so only a little, and only when examples are drawn without replacement. Full-batch descent
#   leaves 51% of initializations in a poor minimum at any learning rate up to 8. Reshuffling at a learning rate
#   of 4 leaves 45%. That compares with 51% for full-batch descent at the same learning rate (first figure), and
#   52% at the same total step per epoch, which is a learning rate of 16 (second figure). Drawing with
#   replacement does not help, and the highest learning rates do harm.
# Small: population.inits=8 train.epochs=20 optimizer.lr=1,4
loss:
  l2: 1.0e-4
init:
  scale: 2
population:
  inits: 1500
train:
  epochs: 4000
census:
  enabled: true
  barriers: 0

figures:
  draw:
    - poor_minima: {above: 0.01, equal: rate}
    - poor_minima: {above: 0.01, equal: step}

hydra:
  sweeper:
    params:
      order: batch,reshuffle,replacement
      optimizer.lr: 0.25,0.5,1,2,4,8,16,32
