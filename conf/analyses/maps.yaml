# @package _global_
# docs/config.md gives the meanings.
maps:
  enabled: auto  # on under init=plane
  box: auto      # the side, in pixels, of the boxes in which entropies are measured: 5
  boxes: auto    # the box sides for the uncertainty exponent: 4 to 32, up to a quarter of the map

perturb:
  enabled: false
  sizes: [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]  # Euclidean lengths ε of the perturbation
  epochs: [0]    # the epochs after which to perturb; 0 perturbs the initialization
  sample: 1024   # how many members to perturb, drawn at random
  by: auto       # compare outcomes by minimum, basin or status; auto is basin where there can be no census

surface:
  enabled: false
  axes: pca      # one or two flat indices or names (random, hessian, flattest, pca, path); one name gives both
  members: [0]   # the members whose paths are drawn
  batch: true    # also draw full-batch descent from the same initializations
  center: auto   # start, end, mean or P weights; auto is the first member's end, or the paths' mean for pca
  extent: auto   # each axis runs over ±extent; auto fits the paths
  resolution: 101
  points: 4096   # the most points that are kept of each path
