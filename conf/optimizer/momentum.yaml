# Gradient descent with heavy-ball momentum.
name: momentum
momentum: 0.9
nesterov: false
