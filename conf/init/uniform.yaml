# Weights and biases uniform within ±init.scale.
name: uniform
