# Half the squared error, summed over outputs and averaged over examples.
name: mse
