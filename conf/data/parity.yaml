# Whether an odd number of the inputs are 1. All 2^bits rows, counting up from zero.
name: parity
standardize: false
bits: 3
