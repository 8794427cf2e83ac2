# One linear unit for each output.
name: adaline
