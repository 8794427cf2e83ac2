# @package _global_
# At equal training loss, do larger learning rates and smaller batches find flatter minima, and are those better?
# Shows: They are flatter, but no better. Each member stops at a training loss of 0.003. Its sharpness then
#   depends on the learning rate divided by the batch size, and falls from 0.052 to 0.019 as that ratio grows.
#   Test accuracy stays at 95% over most of that range, and the flattest setting is the worst, at 94.1%. The
#   intervals are for one split of digits.
# Small: population.inits=2 train.epochs=2 optimizer.lr=0.25,1 order.batch_size=64,256 model.hidden=[2]
defaults:
  - override /data: digits
  - override /loss: cross_entropy

data:
  train_size: 512
  test_fraction: 0.5
model:
  hidden: [32]
population:
  inits: 16
train:
  epochs: 4000
  stop_loss: 0.003
  metrics: [sharpness]
  record_every: 4000  # only the end counts, and a member that stops is measured there
census:
  enabled: false

figures:
  draw:
    - outcome: {metric: sharpness}
    - two_metrics: {x: sharpness, y: test_accuracy}

hydra:
  sweeper:
    params:
      order.batch_size: 16,64,256
      optimizer.lr: 0.25,0.5,1,2
