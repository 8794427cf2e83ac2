# A grid of initializations, drawn as a map and numbered row × resolution + column. See docs/maps.md.
name: plane
axes: [0, 1]     # flat indices, random, or keys such as optimizer.lr; or one word: random, minima
extent: auto     # each axis runs over ±extent
resolution: 128
center: null     # P numbers; null takes initialization 0 of init=normal
offset: null     # moves the window along the axes, to zoom in on a place
ranges: null     # [low, high] for each axis that is a key
spacing: auto    # the spacing of those axes: log or linear
# For axes=minima: three minima of an earlier census, or any three points.
minima: null     # null is [0, 1, 2]
sweep: null      # null is the latest
cell: null       # null is 0
store: ${store}
points: null
