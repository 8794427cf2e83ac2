# Normal weights of variance 2 / (inputs + outputs), times init.scale. Biases are 0.
name: glorot
