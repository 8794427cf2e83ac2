# For logistic and softmax outputs.
name: cross_entropy
