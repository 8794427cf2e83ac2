# Regression of y = sin(π·cycles·x) + noise, for evenly spaced x from -1 to 1.
name: curve
standardize: false
size: 100
noise: 0.05  # standard deviation added to y
cycles: 1.0  # periods between -1 and 1
