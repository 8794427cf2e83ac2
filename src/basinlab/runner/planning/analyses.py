"""Refuses a measurement that cannot fit in the memory, before any training."""

import numpy as np

from basinlab.measurements.kit.base import CellContext
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.runner.planning import limits


def measurement_memory(key: str, context: CellContext, threads: int) -> int:
    """Estimates the peak memory of a measurement, with the data and the cell's stored weights and table."""
    job, item = context.job, np.dtype(context.job.program.dtype).itemsize
    stored = job.members * (2 * item * job.program.objective.size + limits.ROW_BYTES)
    return limits.data_bytes(job) + stored + MEASUREMENTS[key].memory(context.settings[key], context, threads)


def check_measurements(context: CellContext, threads: int) -> None:
    """Raises an InputError if a measurement that is turned on needs more memory than there is."""
    for key, measurement in MEASUREMENTS.items():
        if measurement.run and context.settings[key].enabled:
            limits.check_memory(
                measurement_memory(key, context, threads),
                f"{key}.enabled=true",
                ", ".join([*measurement.sized_by, f"executor.workers or the cell's size, or turn {key} off"]),
            )
