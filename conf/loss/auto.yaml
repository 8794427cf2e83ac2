# mse, or cross_entropy for a CNN or a benchmark data set with classes. See docs/models.md.
name: auto
