# @package _global_
# How much of a time series can LMS (a linear unit trained on single examples) predict from its past, learning
# online?
# Shows: The series is x[t] = 1.2·x[t−1] − 0.6·x[t−2] + noise of standard deviation 0.5. With two lags the
#   weights converge to those coefficients, and the error on the held-out end of the series falls to the noise
#   level. One lag is too few, and four only slow the learning.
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
