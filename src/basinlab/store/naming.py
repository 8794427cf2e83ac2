"""Completes the names of runs that were stored before the rest of their sweep was known."""

from basinlab.store.faults import faults
from basinlab.store.results import StoredSweep


def complete_run_names(results: StoredSweep) -> None:
    """Add the derived settings to the name of each run that has only the swept ones.

    The job of a launcher or a sweeper sees a single cell, so it cannot tell which `auto` values will differ
    from those of the other cells. A run that an earlier sweep named after other keys keeps its name.

    Args:
        results: The whole sweep.
    """
    client = results.store.client
    with faults("write to", results.store.location):
        for listing in results.manifest.cells if results.derived else ():
            if listing.run_id:
                run = client.get_run(listing.run_id).info
                if listing.name.startswith(f"{run.run_name} ") and run.lifecycle_stage == "active":
                    client.update_run(listing.run_id, name=listing.name[:250])
