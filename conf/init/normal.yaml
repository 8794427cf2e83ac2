# Normal weights and biases, with standard deviation init.scale.
name: normal
center: null  # P numbers to add to each draw
