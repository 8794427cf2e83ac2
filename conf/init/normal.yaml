# Normal weights and biases, with standard deviation init.scale.
name: normal
