# A fresh permutation, then its reverse.
name: flip_flop
