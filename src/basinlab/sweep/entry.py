"""Runs a sweep. `basinlab run` and `basinlab.run` both come here."""

import os
from collections.abc import Sequence
from typing import Any

from basinlab.errors import InputError
from basinlab.sweep.compose import Composed, Composer
from basinlab.sweep.loaded import Sweep
from basinlab.sweep.plan import plan
from basinlab.sweep.provenance import provenance
from basinlab.sweep.publishing import publish
from basinlab.sweep.running import run_cells
from basinlab.sweep.terminal import Terminal


def _varied(composed: Sequence[Composed], config: dict[str, Any]) -> list[str]:
    keys = dict.fromkeys(key for each in composed for key in each.swept)
    return [f"{key}.name" if f"{key}.name" in config else key for key in keys]


def run(
    overrides: Sequence[str] = (),
    *,
    data: Any = None,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str = "config",
    quiet: bool = False,
) -> Sweep:
    """Train and store every cell of a sweep that is not stored yet.

    `overrides` are in Hydra's grammar, as in `["data=iris", "optimizer.lr=0.01,0.1"]`. `data` is a DataFrame
    or a pair (inputs, targets) to train on. `config_dir` holds group and experiment files of your own.

    Raises InputError before any training where a cell is at fault, and SweepError after it where one failed.
    """
    if isinstance(overrides, str) or not all(isinstance(line, str) for line in overrides):
        raise InputError(
            'overrides must be a list of strings, such as ["data=iris", "optimizer.lr=0.01,0.1"]'
        )
    terminal = Terminal(quiet)
    composed = Composer(config_dir, config_name).cells(overrides, own_data=data is not None)
    cells = plan(composed, data)
    terminal.planned(cells)

    flags = ["--config-dir", os.fspath(config_dir)] if config_dir else []
    flags += ["--config-name", config_name] if config_name != "config" else []
    origin = provenance(["run", "-m", *flags, *overrides])
    sweep = run_cells(cells, _varied(composed, cells[0].config), origin, terminal)
    terminal.show(sweep)
    publish(sweep, terminal)
    sweep.raise_failures()
    return sweep
