# The truth table of OR: inputs 0 and 1, rows 00, 01, 10, 11.
name: or
standardize: false
