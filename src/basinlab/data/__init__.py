"""Turns built-in tasks and users' own tables into the arrays that networks are trained on.

`load` takes these steps, each in its own module. `reading`, `tasks` or `standard` makes a raw table.
`columns` selects the inputs and the targets, and `held_out` finds them in a separate validation or test set.
`preparing` drops incomplete examples, and uses `splits`, `encoding` and `shapes` to split, encode and
standardise the rest. Finally, `coding` encodes the targets for the model's output activation.
"""

from basinlab.data.coding import Source
from basinlab.data.dataset import Dataset, Split
from basinlab.data.loading import load
from basinlab.data.spec import DataSpec

__all__ = ["DataSpec", "Dataset", "Source", "Split", "load"]
