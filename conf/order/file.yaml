# Your own sequences of training examples, at order.path. They set population.orders.
name: file
