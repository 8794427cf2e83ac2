# No data, for a loss that is a function of the weights alone.
name: none
standardize: false
