# Your own sequences of training rows, at order.path. They set population.orders.
name: file
