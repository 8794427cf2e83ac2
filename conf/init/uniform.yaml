# Weights and biases uniform within ±init.scale.
name: uniform
center: null  # P numbers to add to each draw
