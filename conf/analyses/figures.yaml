# @package _global_
# docs/figures.md describes these keys.
figures:
  enabled: true  # draw the figures and the report, and store them with the sweep
  draw: null     # a list of figures, each a name or {name: options}; null is those that suit the sweep
