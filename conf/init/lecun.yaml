# Normal weights of variance 1 / inputs, times init.scale. Biases are 0.
name: lecun
