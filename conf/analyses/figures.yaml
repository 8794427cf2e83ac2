# @package _global_
# docs/figures.md describes these keys.
figures:
  enabled: true  # draw the figures and the report, and store them with the sweep
  draw: null     # a list of figures, each a name or {name: options}; null chooses those that suit the sweep

fits:              # outputs over one input or two, for the figures `functions` and `regions`
  enabled: auto    # where one of them is chosen; with figures.draw null, in the first 12 cells
  members: 32      # how many to evaluate, drawn at random from those that did not diverge
  member: null     # the member whose class boundaries are drawn; null is the one of median loss
  resolution: 100  # points along each input

online:            # one member's updates, for the figures `signals` and `weight_paths`
  enabled: auto    # where one of them is chosen; with figures.draw null, for a series with order=cyclic
  member: 0
  updates: 10000   # how many of the first updates are saved

portraits:         # for the report: what each minimum's network computes, and one training path to it
  enabled: auto    # where the report has a basin map or a graph of saddles to click
  minima: 32       # the most minima of a cell: the lowest, and the commonest others
