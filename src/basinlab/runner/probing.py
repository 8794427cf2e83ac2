"""Surfaces and perturbations of a stored cell, from Python. Nothing is written to the store."""

from typing import Any

import numpy as np
import pandas as pd

from basinlab.analysis.slices import Surface
from basinlab.build.targets import Targets
from basinlab.config.compose import Composer
from basinlab.config.spec import validated
from basinlab.measurements.kit.base import Effort, Subject
from basinlab.measurements.registry import ANALYSES
from basinlab.runner.machine import cores
from basinlab.runner.rebuilding import stored_job, stored_spec
from basinlab.store.records import Findings
from basinlab.store.results import Results


def _findings(name: str, sweep: Results, cell: int, options: dict[str, Any]) -> Findings:
    analysis, job = ANALYSES[name], stored_job(sweep, cell, Targets())
    subject = Subject(cell, stored_spec(sweep, cell), sweep.data(cell), job, sweep.design(cell), {})
    plain = {key: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for key, v in options.items()}
    asked = validated(analysis.settings, Composer().config([])[name] | plain | {"enabled": True}, f"{name}.")
    assert analysis.run is not None
    return analysis.run(analysis.resolve(asked, subject), subject, sweep, Effort(cores(), lambda share: None))


def error_surface(sweep: Results, cell: int = 0, **options: Any) -> Surface:
    """The loss along a line or over a plane, with replayed paths. `options` are the keys of `surface`.

    error_surface(sweep, axes="hessian", members=[0, 1]).distances()
    """
    return Surface.from_arrays(_findings("surface", sweep, cell, options).arrays)


def perturb(sweep: Results, cell: int = 0, **options: Any) -> pd.DataFrame:
    """How often a nudge changes where a member ends. `options` are the keys of `perturb`.

    perturb(sweep, sizes=[0.01, 0.1], epochs=[0, 100]).query("by == 'minimum'")
    """
    return _findings("perturb", sweep, cell, options).tables["perturbations"]
