# The truth table of XOR: inputs 0 and 1, examples 00, 01, 10, 11.
name: xor
standardize: false
