# Plain gradient descent. optimizer.name= takes any first-order Optax optimizer.
name: sgd
