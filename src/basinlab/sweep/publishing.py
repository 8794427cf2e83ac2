"""What a sweep's own run shows in the MLflow UI."""

from basinlab.store.export import write_table
from basinlab.store.results import Results
from basinlab.sweep.terminal import Terminal


def publish(results: Results, terminal: Terminal) -> None:
    results.store.attach(results.id, {"cells.csv": lambda path: write_table(results.cells, path)}, {})
