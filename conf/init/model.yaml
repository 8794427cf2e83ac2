# What your own model's init function draws.
name: model
