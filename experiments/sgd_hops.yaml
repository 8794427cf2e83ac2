# @package _global_
# Does SGD leave a minimum by its lowest saddle?
# Shows: On XOR it mostly does not. Barriers do predict which minima SGD can leave: as the learning rate rises,
#   those with the lowest barriers give way first. But at a learning rate of 8, only 4% to 12% of the hops out of
#   the shallow minima 4 and 5 end behind their lowest saddle, in the best minimum. Most land in the poor minima
#   2 and 3, to which no saddle joins them. Steps this large jump between basins, far above the passes.
# Small: population.inits=8 train.epochs=4 optimizer.lr=8 order=reshuffle saddles.steps=3000 hops.members=4
loss:
  l2: 1.0e-4
init:
  scale: 2
train:
  epochs: 1000
saddles:
  enabled: true
hops:
  enabled: true
  members: 200

figures:
  draw:
    - hop_matrix: {where: {optimizer.lr: [8, 16]}, columns: 2}
    - hop_times: {columns: 3}
    - disconnectivity: {columns: 3}

hydra:
  sweeper:
    params:
      order: reshuffle,replacement
      optimizer.lr: 4,8,16
