# @package _global_
# Does stochastic descent avoid the poor minima of XOR that trap batch descent, and at which rates?
# Shows: Only a little, and only without replacement. Batch descent leaves 51% of starts in a poor minimum at
#   any rate up to 8. Reshuffling at rate 4 leaves 45%, against batch descent's 51% at equal rate (first
#   figure) and 52% at equal step per epoch, which is its rate 16 (second figure). Independent draws do not
#   help, and the highest rates do harm.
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
