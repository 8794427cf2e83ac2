# @package _global_
# How do architecture, rate and starting scale change where training ends on Fisher's irises?
defaults:
  - override /data: iris

data:
  validation_fraction: 0.2
  test_fraction: 0.2
population:
  inits: 256

hydra:
  sweeper:
    params:
      model.hidden: "[2],[8],[8,4]"
      optimizer.lr: 0.03,0.3
      init.scale: 0.1,3
