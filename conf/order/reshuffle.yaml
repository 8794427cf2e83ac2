# A fresh permutation every epoch.
name: reshuffle
