# @package _global_
# Can LMS recover a signal that it is never shown, from a recording of the noise alone?
# Shows: LMS (least mean squares) trains a linear unit on single examples. The unit learns to predict the noisy
#   signal from the source of the noise. Its weights approach the filter that the noise passed through,
#   (1.2, −0.8, 0.5, 0), and its error before each update becomes the hidden sine wave.
# Small: data.size=400
defaults:
  - override /data: noise_cancel
  - override /model: adaline
  - override /order: cyclic
  - override /init: zeros

data:
  size: 800
  noise: 2.0
model:
  bias: false
optimizer:
  lr: 0.002
population:
  inits: 1
train:
  epochs: 1  # one pass in time order: an online filter
census:
  enabled: false

figures:
  draw:
    - signals: {width: double}
    - weight_paths
