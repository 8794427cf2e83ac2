# Gradient balancing: each epoch's gradients decide the next epoch's order.
name: grab
