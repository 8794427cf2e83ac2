# The rows of the .npy array (starts, P) at init.path.
name: file
