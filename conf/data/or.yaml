# The truth table of OR: inputs 0 and 1, examples 00, 01, 10, 11.
name: or
standardize: false
