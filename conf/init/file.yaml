# The rows of the .npy array (initializations, P) at init.path.
name: file
grid: auto  # true: the rows are a fixed set. auto and false: they are a random sample
