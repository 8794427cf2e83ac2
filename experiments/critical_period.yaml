# @package _global_
# If the order of the examples differs for only one epoch, when does that epoch matter most?
# Shows: The first epoch matters most. On XOR, another order in that epoch alone leads to another minimum 12% of
#   the time, against 7% for the second epoch and 1% for the thirtieth. For MNIST-1D's CNN, it leaves a barrier
#   of about 25 points of test error, although the other 29 epochs are the same. From the second epoch on, the barrier
#   is about 1 point or less.
# Small: population.inits=4,2 train.epochs=20,2 order.fork_epoch=0,1 order.rejoin_epoch=1,2 effects.same_init_pairs=0,3
effects:
  pairs: 0

figures:
  draw:
    - outcome: {metric: order_flip_rate, x: order.fork_epoch, where: {data.name: xor}}
    - fork_barriers: {where: {data.name: mnist1d}}

# XOR with a census and MNIST-1D's CNN, each under a window of one epoch that slides through training.
sweep:
  together:
    - [data, model, loss.l2, init.scale, optimizer.lr, train.epochs, population.inits, population.orders,
       census.enabled, effects.same_init_pairs]
    - [order.fork_epoch, order.rejoin_epoch]
hydra:
  sweeper:
    params:
      data: xor,mnist1d
      model: mlp,cnn
      loss.l2: 1e-4,0
      init.scale: 2,auto
      optimizer.lr: 5,0.01
      train.epochs: 1000,30
      population.inits: 500,8
      population.orders: 4,3
      census.enabled: true,false
      effects.same_init_pairs: 0,24
      order.fork_epoch: 0,1,2,4,8,16,29
      order.rejoin_epoch: 1,2,3,5,9,17,30
