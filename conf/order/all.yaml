# Every permutation, each repeated every epoch. It sets population.orders.
name: all
