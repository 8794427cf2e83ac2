# Adam with Loshchilov and Hutter's decoupled weight decay, which is not part of the loss.
name: adamw
b1: 0.9
b2: 0.999
eps: 1.0e-8
weight_decay: 0.01
