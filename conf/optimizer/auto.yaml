# sgd, or adam for a CNN or a benchmark data set. See docs/models.md.
name: auto
