"""Figures, drawn from a stored sweep alone. Nothing here trains, or imports a `_target_`.

    from basinlab import figures

    ax = figures.curves(sweep, ax=ax, metric="accuracy")   # takes and returns axes
    figures.curves.table(sweep)                            # the plotted values
    figures.regions.sheet(sweep).figure                    # all its panels, at a journal's width
    figures.curves({"SGD": a, "Adam": b}, width="86mm")    # several sweeps, by label

**Adding one.** Any function in a module of this package that has `@figure` is found by itself, under the
function's name (which must differ from every module's). It draws one panel, and returns the plotted
values, which become the CSV file. Its docstring's first paragraph is its caption, and `Args:` describes its
options. These are keyword-only, with defaults and annotations, against which a config is checked before any
training. An option that names a config key has the type `Key`.

    @figure(suits=having("census"), needs="a census", default=True)
    def losses(ax: Axes, results: Results, cell: int, *, lowest: int = 5) -> pd.DataFrame:
        '''The loss of each minimum.'''

- A third parameter named `cell` gives each cell a panel. One named `cells` gets a list, for a panel that
  compares them; the option `panels` then splits the cells into panels, by the values of config keys.
- `suits(results, cell)` says which cells it can draw. `default` says when it is drawn without being asked
  for: a bool, or a function of (results, the cells that suit).
- Give artists a `label`, and axes their labels. Panel titles and one legend for all panels are added for you.
- In `kit`: `style` has the palette, a minimum's colour, log axes, bands and colour bars. `labels` names keys
  and cells, and its `plain` must wrap all text that a user could have written. `series` splits cells into
  lines, `estimates` gives a metric with its interval, and `along` draws those against a config key.
- `results` may join several sweeps from several stores. Read it by cell, and never through its `store`.
- Say what a panel left out in `table.attrs["note"]`, which joins the caption.
- The same sweep must give the same bytes: no run IDs, dates or unseeded draws. Rasterize dense artists.

**Choosing them.** `figures.draw` in an experiment file replaces the defaults. Beside its own options, every
figure takes those of `Arrangement`, such as `cells`, `where`, `panels`, `width`, `font_size` and `ylim`.

    figures:
      draw:
        - curves
        - outcome: {metric: accuracy, panels: [model.hidden]}
        - regions: {where: {optimizer.lr: 0.3}, columns: 3}

**Studies.** The gallery is made from the comments that open each file in experiments/, and shows every figure
in its `figures.draw`, so list one to three. Each part may run over several lines.

    # @package _global_
    # The question?
    # Shows: what the figures show, in a few sentences.
    # Small: population.inits=8 train.epochs=2

`Small` holds the overrides with which the tests run and draw the study, in two or three seconds.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    """A figure by name. Matplotlib is imported only then."""
    from importlib.util import find_spec

    if not name.startswith("_") and find_spec(f"{__name__}.{name}") is None:
        from basinlab.figures.catalogue import catalogue

        if name in catalogue():
            return catalogue()[name]
    raise AttributeError(f"module 'basinlab.figures' has no attribute {name!r}")
