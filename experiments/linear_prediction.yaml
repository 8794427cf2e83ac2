# @package _global_
# How much of a time series can LMS predict from its past, learning as it goes?
# Shows: The series is x[t] = 1.2·x[t−1] − 0.6·x[t−2] + noise of size 0.5. With two lags the weights find those
#   coefficients, and the error on the series' unseen end falls to the noise. One lag is too few; four only
#   slow the learning.
# Small: data.size=2000 data.lags=2
defaults:
  - override /data: ar
  - override /model: adaline
  - override /order: cyclic
  - override /init: zeros

data:
  size: 5000
  test_fraction: 0.4  # the end of the series
model:
  bias: false
optimizer:
  lr: 0.01
population:
  inits: 1
train:
  epochs: 1  # one pass in time order: an online filter
census:
  enabled: false

figures:
  draw:
    - signals: {show: output, first: 1000, last: 1150, where: {data.lags: 2}, width: double}
    - weight_paths
    - outcome: {metric: test_rmse}

hydra:
  sweeper:
    params:
      data.lags: 1,2,4
