# @package _global_
# How do hidden units divide ten spoken vowels, given only their first two formants?
# Shows: Under squared error, logistic units with no hidden layer cannot pick out the vowels in the middle of
#   the chart. Hidden units bend the decision boundaries round them. Under cross-entropy the softmax units
#   compete, and their straight boundaries already do as well. The vowels overlap, so a quarter of the examples
#   stay misclassified. The data is Peterson and Barney's (1952), and the vowels are named in X-SAMPA.
# Small: population.inits=8 train.epochs=2 model.hidden=[16] fits.resolution=30
defaults:
  - override /data: vowels

data:
  validation_fraction: 0.3
optimizer:
  lr: 0.3
  schedule: cosine
population:
  inits: 32
train:
  epochs: 100
census:
  enabled: false

figures:
  draw:
    - regions: {where: {loss.name: mse, model.hidden: [[], [16]]}}
    - outcome

hydra:
  sweeper:
    params:
      loss: mse,cross_entropy
      model.hidden: "[],[2],[4],[16]"
