# @package _global_
# Do independently trained networks end in one basin, once their hidden units are matched?
# Shows: Only as they get wide. On Fashion-MNIST with three hidden layers, the error on the line between two
#   unmatched networks rises by 0.6 to 0.7 at every width. Matching by weights leaves 0.34 at 16 units and 0.03 at
#   256, which is still just above the tolerance of 0.02. Matching by activations does better at every width, and
#   REPAIR lowers the barrier of weight matching a little further. Without Fashion-MNIST, the study uses digits.
# Small: data=digits train.epochs=10 population.inits=3 model.hidden=[64,64,64]
defaults:
  - override /data: ${installed_or:fashion_mnist,digits}
  - override /loss: cross_entropy
  - override /optimizer: adam
  - override /init: he

data:
  validation_fraction: 0.2
model:
  activation: relu
optimizer:
  lr: 0.002
order:
  batch_size: 100
population:
  inits: 8
census:
  enabled: false
connectivity:
  enabled: true

figures:
  draw:
    - matched_barriers: {x: model.hidden}
    - interpolation: {where: {model.hidden: [[64, 64, 64]]}, columns: 4}

sweep:
  together: [connectivity.align, connectivity.repair]

hydra:
  sweeper:
    params:
      model.hidden: "[16,16,16],[32,32,32],[64,64,64],[128,128,128],[256,256,256]"
      connectivity.align: false,weights,activations,weights
      connectivity.repair: false,false,false,true
