# The truth table of XOR: inputs 0 and 1, rows 00, 01, 10, 11.
name: xor
standardize: false
