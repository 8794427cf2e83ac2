# One logistic unit for each output.
name: soft_threshold
