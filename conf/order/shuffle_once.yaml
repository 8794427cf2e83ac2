# One permutation, repeated every epoch.
name: shuffle_once
