# @package _global_
# What do a sigmoid output and a hidden layer each add on Fisher's irises?
# Shows: Versicolor lies between the other two species, where the output of a single unit cannot peak. Linear
#   units suffer most from that, and misclassify about a fifth of the test flowers. Logistic units recover most
#   of those, and four hidden units give versicolor a band of its own. The decision regions are for networks
#   trained on the two petal measurements alone.
# Small: population.inits=8 train.epochs=5 data.features=[2,3] model=adaline,mlp
defaults:
  - override /data: iris

data:
  test_fraction: 0.3
model:
  hidden: [4]
census:
  enabled: false

figures:
  draw:
    - regions: {panels: [model.name]}
    - outcome: {metric: test_accuracy, x: model.name}

hydra:
  sweeper:
    params:
      data.features: "[petal_length,petal_width],[0,1,2,3]"
      model: adaline,soft_threshold,mlp
