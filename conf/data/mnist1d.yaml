# MNIST-1D: 4,000 training and 1,000 test signals of 40 samples, ten classes. It is generated offline.
name: mnist1d
