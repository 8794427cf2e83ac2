"""Shows several sweeps as one, in which the config key `sweep` holds each cell's label."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from textwrap import shorten

from basinlab.analysis.pooling import CellPool
from basinlab.data import Dataset
from basinlab.errors import InputError
from basinlab.measurements.census.numbering import match_cells
from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import value_text
from basinlab.measurements.saddles.numbering import match_unreached
from basinlab.store import records
from basinlab.store.files import RunFiles
from basinlab.store.records import Manifest
from basinlab.store.settings import training_keys

SWEEP = "sweep"

Sweeps = Results | Sequence[Results] | Mapping[str, Results]


class JoinedResults(Results):
    """The cells of several sweeps, numbered one after another. Nothing is written to any of their stores.

    Attributes:
        sweeps: The sweeps, by label.
        origins: For each cell, its sweep and its number there.
        note: Sentences for a caption, which say how the sweeps differ.
    """

    def __init__(self, sweeps: Mapping[str, Results], named_by_user: bool) -> None:
        self.sweeps, self._named_by_user = dict(sweeps), named_by_user
        self.origins = [(sweep, each.cell) for sweep in sweeps.values() for each in sweep.manifest.cells]
        listings = deepcopy([sweep.listing(cell) for sweep, cell in self.origins])
        labels = [label for label, sweep in sweeps.items() for _ in sweep.manifest.cells]
        for number, (listing, label) in enumerate(zip(listings, labels, strict=True)):
            listing.cell, listing.config = number, {SWEEP: label} | listing.config
        self._within = {key for sweep in sweeps.values() for key in (*sweep.varied, *sweep.derived)}
        first = next(iter(sweeps.values()))
        varied = list(dict.fromkeys([SWEEP, *(key for sweep in sweeps.values() for key in sweep.varied)]))
        joined_id = "-".join(sweep.id[:8] for sweep in sweeps.values())
        super().__init__(first.store, joined_id, Manifest(", ".join(sweeps), varied, {}, listings))
        self.note = " ".join(filter(None, [self._differences(), self._number_minima()]))

    def files(self, cell: int, analysis: str | None = None) -> RunFiles:
        """Returns the files of a cell, from its own sweep's store."""
        sweep, own = self.origins[cell]
        return sweep.files(own, analysis)

    def data(self, cell: int = 0) -> Dataset:
        """Reads the data of a cell, from its own sweep's store."""
        sweep, own = self.origins[cell]
        return sweep.data(own)

    @property
    def derived(self) -> list[str]:
        """The unswept keys that differ. Labels that the user chose stand for those between the sweeps."""
        return [key for key in super().derived if key in self._within or not self._named_by_user]

    def _differences(self) -> str:
        """Names the settings that differ between the sweeps and within none, also where one is null."""
        configs, found = [sweep.configs[0] for sweep in self.sweeps.values()], []
        for key in training_keys(
            [key for key in configs[0] if all(key in each for each in configs)], configs
        ):
            values = [each[key] for each in configs]
            said = key in (*self._within, "name", "question", "experiment") or key.startswith("executor.")
            if not (said or key.endswith("._target_")) and any(value != values[0] for value in values):
                found.append(
                    f"{key} ({', '.join(shorten(value_text(v, 6), 60, placeholder='…') for v in values)})"
                )
        data = [{_digest(sweep, cell) for cell in _one_per_data_set(sweep)} for sweep in self.sweeps.values()]
        if not set.intersection(*data) and not any(text.startswith("data.") for text in found):
            found.append("their data or its encoding")
        return f"The sweeps ({self.name}) differ in {'; '.join(found)}." if found else ""

    def _number_minima(self) -> str:
        """Numbers the landscapes anew, and matches the minima of any that several sweeps share."""
        within: dict[tuple[str, int], list[int]] = defaultdict(list)
        for each in self.manifest.cells:
            if each.landscape is not None:
                within[each.config[SWEEP], each.landscape].append(each.cell)
        across: dict[str, list[list[int]]] = defaultdict(list)
        for cells in within.values():
            across[self._landscape_key(cells[0])].append(cells)
        for landscape, groups in enumerate(across.values()):
            cells = [cell for group in groups for cell in group]
            if len(groups) > 1:
                match_cells(self, cells)
                match_unreached(self, cells)
            for cell in cells:
                self.listing(cell).landscape = landscape
        shared = any(len(groups) > 1 for groups in across.values())
        return "Any minima are numbered, and the best is chosen, over all the sweeps." if shared else ""

    def _landscape_key(self, cell: int) -> str:
        """Identifies a landscape by its stored record. Code that has no digest matches no other sweep's."""
        record = self.files(cell).json(records.CELL)
        parts, key = (record["own_code"] or {}).get("parts", {}), [record["data"]["digest"]]
        for group in ("model", "loss"):
            node = {name: value for name, value in record["training"][group].items() if value is not None}
            key += [node, node.get("_target_") and (parts.get(group) or cell)]
        return json.dumps(key, sort_keys=True)

    @property
    def pooled_keys(self) -> list[str]:
        """The keys that any of the sweeps is pooled over."""
        return list(dict.fromkeys(key for sweep in self.sweeps.values() for key in sweep.pooled_keys))

    def pools(self, *keys: str) -> list[CellPool]:
        """Returns each sweep's own pools over those of these keys that it is pooled over."""
        pools, first = list[CellPool](), 0
        for sweep in self.sweeps.values():
            if own := [key for key in keys if key in sweep.pooled_keys]:
                pools += [replace(each, cells=[first + c for c in each.cells]) for each in sweep.pools(*own)]
            first += len(sweep.manifest.cells)
        return pools


def _one_per_data_set(sweep: Results) -> list[int]:
    """Returns one trained cell for each of a sweep's data sets."""
    return list({each.data_run_id: each.cell for each in sweep.manifest.cells if each.run_id}.values())


def _digest(sweep: Results, cell: int) -> str:
    return str(sweep.files(cell).json(records.CELL)["data"]["digest"])


def joined(sweeps: Sweeps) -> Results:
    """Returns a single sweep as it is, and a list or a dictionary of sweeps as `JoinedResults`.

    The sweeps of a list are labelled by their studies' names if those differ, and otherwise by position.
    """
    if isinstance(sweeps, Results):
        return sweeps
    listed = list(sweeps.values()) if isinstance(sweeps, Mapping) else sweeps
    if not (isinstance(listed, Sequence) and listed and all(isinstance(each, Results) for each in listed)):
        raise InputError("a figure takes a sweep, a list of sweeps, or a dictionary such as {'SGD': sweep}")
    labels = [str(label) for label in sweeps] if isinstance(sweeps, Mapping) else [s.name for s in listed]
    if len(set(labels)) < len(labels):
        labels = [f"sweep {number + 1}" for number in range(len(listed))]
    return JoinedResults(dict(zip(labels, listed, strict=True)), isinstance(sweeps, Mapping))
