# Normal weights of variance 2 / inputs, times init.scale. Biases are 0.
name: he
