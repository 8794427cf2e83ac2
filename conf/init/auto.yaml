# normal; he for a CNN or a benchmark data set; model for a Flax or Equinox module.
name: auto
center: null  # P numbers to add to each draw of normal
