# @package _global_
# How sensitive is back-propagation on XOR to its initial weights?
# Shows: As Kolen and Pollack (1990) found, training fails more often as the range of the initial weights grows.
#   Over a plane of two initial weights, the time to converge under momentum forms bands within bands: each
#   panel magnifies the frame in the previous one ten times. Their paper does not say how its loss is scaled, so
#   only the pattern is reproduced.
# Small: population.inits=8 train.epochs=2 init.resolution=8
defaults:
  - override /order: batch

model:
  activation: logistic
init:
  resolution: 384
population:
  inits: 1024
census:
  enabled: false
figures:
  draw:
    - failures:
        reference:
          label: separate implementation, 250 runs
          note: >-
            The hollow squares are from a separate implementation at the same settings, in which a run failed
            only if it was never right on all four examples.
          points: [[0.5, 0.06], [2, 0.29], [4, 0.47], [10, 0.76]]
          where:
            {data.name: xor, model.hidden: [2], model.activation: logistic, model.output: logistic,
             model.bias: true, loss.name: mse, loss.l2: 0, optimizer.name: sgd, optimizer.lr: 4,
             order.name: batch, init.name: uniform, train.epochs: 50000}
    - basin_map: {colour: epochs, panels: [init.extent]}

# Seven cells: four ranges, the plane and two zooms. Weights 1 and 7 lead into and out of one hidden unit.
# A learning rate of 13 on our mean loss is 3.25 on the sum over the four examples.
sweep:
  together:
    [init, optimizer, optimizer.lr, train.epochs, train.stop_loss,
     init.scale, init.axes, init.extent, init.offset]
hydra:
  sweeper:
    params:
      init: uniform,uniform,uniform,uniform,plane,plane,plane
      optimizer: sgd,sgd,sgd,sgd,momentum,momentum,momentum
      optimizer.lr: 4,4,4,4,13,13,13
      train.epochs: 50000,50000,50000,50000,200,200,200
      train.stop_loss: null,null,null,null,0.01,0.01,0.01
      init.scale: 0.5,2,4,10,1,1,1
      ++init.axes: "null,null,null,null,[1,7],[1,7],[1,7]"
      ++init.extent: null,null,null,null,10,1,0.1
      ++init.offset: "null,null,null,null,[0,0],[-0.5,8],[-0.3,8.5]"
