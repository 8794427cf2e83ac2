# The truth table of AND: inputs 0 and 1, examples 00, 01, 10, 11.
name: and
standardize: false
