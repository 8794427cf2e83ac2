# @package _global_
# From which point in training do two copies of a network end in the same basin, whatever order they then see?
# Shows: Copies of one initialization share their order up to a fork. For MNIST-1D's CNN, a fork at the
#   initialization leaves a barrier of about 27 points of test error between them. Ten shared updates, a quarter
#   of an epoch, cut it to about 6 points. After one or two epochs of the 50, its upper bound stays under the
#   tolerance of 2 points. The MLP is stable from its initialization on, with a barrier of about 1 point.
# Small: population.inits=2 train.epochs=2 order.fork_epoch=0,1 data.train_size=400 effects.same_init_pairs=3
defaults:
  - override /data: mnist1d

population:
  inits: 8
  orders: 3
train:
  epochs: 50
census:
  enabled: false
effects:
  pairs: 0
  same_init_pairs: 24

figures:
  draw:
    - fork_barriers

sweep:
  together: [model, optimizer, optimizer.lr]
hydra:
  sweeper:
    params:
      model: mlp,cnn
      optimizer: momentum,adam
      optimizer.lr: 0.05,0.01
      order.fork_epoch: 0,0.25,0.5,1,2,5,20
