# Gradient descent with a heavy ball.
name: momentum
momentum: 0.9
nesterov: false
