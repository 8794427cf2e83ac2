# @package _global_
# What does the nine-dimensional loss surface of a 2-2-1 network on XOR look like in two dimensions?
# Shows: Six slices of the loss are drawn under the paths of SGD and of full-batch descent from the same
#   initialization. The plane of the paths' principal components lies closest to them. The paths lie farther
#   from each of the other slices than they travel within it, so those contours say little about the loss along
#   the paths.
# Small: train.epochs=2 surface.resolution=8
init:
  scale: 1.0
loss:
  l2: 0.001
optimizer:
  lr: 2.0
population:
  inits: 8
train:
  epochs: 200
census:
  enabled: false
surface:
  enabled: true
  members: [0]
figures:
  draw:
    - surface

hydra:
  sweeper:
    params:
      surface.axes: "[1,2],[1,7],[7,8],random,hessian,pca"
