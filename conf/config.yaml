# Every key with its default. A group's file is merged over this one, and an experiment over both.
# docs/config.md gives the meanings, and the rules behind each `auto`.
defaults:
  - _self_
  - analyses: [connectivity, effects, maps, orders, saddles, figures]
  - data: xor
  - model: mlp
  - loss: auto
  - optimizer: auto
  - order: reshuffle
  - init: auto
  - executor: local
  - experiment: null

name: null   # the study's name; null is the experiment's name, or "basinlab"
question: null  # opens the report; null is the study's opening comment, or is made from what is swept
seed: 0      # seeds the initializations and the example orders, never the data
store: null  # a folder or a tracking URI; null is MLFLOW_TRACKING_URI when set, else "results"

data:
  _target_: null
  path: null
  target: null
  features: null
  drop: null
  task: auto
  header: null
  skip: null
  missing: null
  standardize: true
  lags: null
  validation_fraction: 0.0
  test_fraction: 0.0
  test_path: null
  shape: null        # one example's, with any channels last; null takes it from an array of images
  train_size: null   # train on this many examples, or on this share of them
  label_noise: null  # the share of the training examples that get a wrong label
  augment: null
  max_shift: null
  seed: 0

model:
  _target_: null
  name: mlp
  hidden: auto
  activation: auto
  output: auto
  bias: true
  norm: null      # for mlp and cnn: layer
  residual: null  # for mlp and cnn: true
  dropout: null   # for mlp and cnn: a probability
  channels: null  # these five are for cnn. Each takes a number, or a list with one for each convolution
  kernel: null
  stride: null
  padding: null
  pool: null

loss:
  _target_: null
  name: mse
  l2: 0.0

optimizer:
  _target_: null
  name: sgd
  lr: auto
  schedule: constant
  decay_epochs: auto
  warmup_epochs: 0

order:
  _target_: null
  name: reshuffle
  batch_size: auto
  by: auto           # for sorted: class, column or loss
  column: null       # for sorted: the column's name
  descending: false  # for sorted
  path: null         # for file
  fork_epoch: null   # the orders of one initialization are the same before this epoch,
  rejoin_epoch: null # and again from this one on

init:
  name: normal
  scale: auto
  path: null

population:
  inits: auto
  orders: null

train:
  epochs: auto
  precision: float32
  snapshots: null
  stop_loss: null
  stop_grad: null
  basin_low: null   # time each member's first exit from this box of flat weights
  basin_high: null
  metrics: null       # more metrics along training, as [sharpness,weight_norm]
  record_every: null  # epochs between the points of the curves; null spaces them logarithmically

census:
  enabled: auto
  sample: null  # settle this many members, drawn at random
  barriers: 6   # measure loss barriers between each pair of this many of the lowest minima

sweep:
  together: null   # keys that vary in step, as [optimizer.lr,train.epochs]
  objective: null  # the summary that a sweeper such as Optuna optimises

executor:
  name: local
  workers: null
