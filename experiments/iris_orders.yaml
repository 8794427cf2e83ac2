# @package _global_
# Fisher's irises come sorted by species. What does training on them unshuffled cost in held-out accuracy?
# Shows: Up to a learning rate of 0.3, sorted data costs at most about one percentage point of held-out
#   accuracy, though it can double the training loss. At a learning rate of 1 it costs 19 points. Shuffling once
#   does about as well as reshuffling every epoch, and gradient balancing lowers the training loss with no gain
#   in accuracy. The intervals are conditional on this one split of the data.
# Small: population.inits=8 train.epochs=2 optimizer.lr=0.1,1 order=sorted,reshuffle
defaults:
  - override /data: iris
  - override /loss: cross_entropy

data:
  validation_fraction: 0.4
model:
  hidden: [4]
population:
  inits: 256
train:
  epochs: 30
census:
  enabled: false

figures:
  draw:
    - outcome: {metric: validation_accuracy, x: optimizer.lr}
    - outcome: {metric: loss, x: optimizer.lr}

hydra:
  sweeper:
    params:
      order: sorted,shuffle_once,reshuffle,grab
      optimizer.lr: 0.003,0.01,0.03,0.1,0.3,1,3
