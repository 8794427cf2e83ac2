# Two interleaved spirals in the unit disc, one for each class.
name: spirals
standardize: false
size: 200    # points on both arms together
noise: 0.02  # standard deviation added to each coordinate
turns: 1.0   # turns of each arm about the centre
