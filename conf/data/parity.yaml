# Whether an odd number of the inputs are 1. All 2^bits examples, counting up from zero.
name: parity
standardize: false
bits: 3
