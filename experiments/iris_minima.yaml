# @package _global_
# On Fisher's irises, how do the architecture, learning rate and init scale change which minimum training finds?
# Shows: A network with three hidden units has three minima. Small initializations reach the best one more often
#   than large ones do, and a higher learning rate narrows that gap.
# Small: population.inits=8 train.epochs=2 model.hidden=[3] init.scale=3
defaults:
  - override /data: iris

data:
  validation_fraction: 0.2
  test_fraction: 0.2
loss:
  l2: 1.0e-3
population:
  inits: 128
census:
  enabled: true

figures:
  draw:
    - shares: {columns: 4}
    - curves

hydra:
  sweeper:
    params:
      model.hidden: "[3],[8]"
      optimizer.lr: 0.03,0.3
      init.scale: 0.1,3
