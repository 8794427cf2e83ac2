# One threshold unit, trained by Rosenblatt's rule.
name: perceptron
