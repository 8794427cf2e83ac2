# @package _global_
# Do the three published accuracies on MNIST-1D hold, and does the initialization or the order make runs differ?
# Shows: Logistic regression reaches a test accuracy of 31.5% (95% interval 30.8 to 32.0), the residual MLP
#   65.6% (64.8 to 66.6) and the CNN 93.2% (92.8 to 93.6). The authors' single runs gave 31.5%, 65.1% and 92.3%.
#   For logistic regression, whose loss is convex, the order of the examples explains 96% of the variance between
#   runs. For the two networks, most of it is estimated to be their interaction, with wide intervals.
# Small: population.inits=2 population.orders=2 train.epochs=1
defaults:
  - override /data: mnist1d
  - override /loss: cross_entropy
  - override /optimizer: adam
  - override /init: lecun

# The recipe of Greydanus and Kobak (arXiv:2011.14439): 6,000 updates of 100 examples.
optimizer:
  lr: 0.01
order:
  batch_size: 100
init:
  scale: 0.58  # gives the weights the variance of PyTorch's default, which they use
train:
  epochs: 150
population:
  inits: 5
  orders: 5
census:
  enabled: false
effects:
  columns: [test_accuracy]
sweep:
  together: [model, model.hidden, model.residual]

figures:
  draw:
    - curves: {metric: test_accuracy}
    - variance_shares: {metric: test_accuracy, panels: [model.name, model.hidden]}

hydra:
  sweeper:
    params:
      model: mlp,mlp,cnn
      model.hidden: "[],[100,100],[]"
      model.residual: false,true,false
