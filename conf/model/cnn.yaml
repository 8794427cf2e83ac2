# Convolutions in one or two dimensions, then any fully connected layers. See docs/models.md.
name: cnn
