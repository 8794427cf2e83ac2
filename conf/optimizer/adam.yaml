# Kingma and Ba's Adam.
name: adam
b1: 0.9
b2: 0.999
eps: 1.0e-8
