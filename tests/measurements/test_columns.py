"""Every stored column has a sentence of explanation, which the report shows."""

from pages import Page

from basinlab.measurements.kit.columns import explanation
from basinlab.measurements.registry import COLUMNS, MEASUREMENTS

TINY = "population.inits=3 train.epochs=2"
# Between them, these run every measurement.
SWEEPS = (
    "data=linear model=adaline order=replacement data.validation_fraction=0.2 data.test_fraction=0.2 "
    "train.basin_high=0.5 online.enabled=true timing.enabled=true surface.enabled=true surface.resolution=4 "
    "surface.batch=false",
    "data=and model=soft_threshold loss.l2=0.01 init=plane init.resolution=4 population.orders=2 "
    "census.enabled=true perturb.enabled=true perturb.sizes=0.1 fits.enabled=true fits.resolution=4 "
    "portraits.enabled=true saddles.enabled=true saddles.steps=500 hops.enabled=true hops.members=2",
    "data=and model=perceptron order=all connectivity.enabled=true examples.enabled=true",
    "population.orders=3 order.fork_epoch=0,1",
)


def unexplained(sweep):
    config = {key for each in sweep.configs for key in each}
    return [
        (name, column)
        for name, table in sweep.tables().items()
        for column in table
        if not (name == "cells" and column in config) and not explanation(COLUMNS, name, column)
    ]


def test_no_stored_column_lacks_an_explanation(run):
    sweeps = [run(f"{TINY} {overrides}") for overrides in SWEEPS]
    measured = {key for sweep in sweeps for key in sweep.listing(0).analyses}
    assert measured == {key for key, each in MEASUREMENTS.items() if each.run}
    assert [pair for sweep in sweeps for pair in unexplained(sweep)] == []

    pages = [*map(Page.of, sweeps)]
    for table, column in (("cells", "lr_bound"), ("cells", "validation_loss_mean"), ("escape", "at_risk")):
        assert pages[0].explained[column] == COLUMNS[table][column]
    for page in pages:  # the last table is that of the settings, which holds its own explanations
        assert {header for table in page.tables[:-1] for header in table[0]} <= page.explained.keys()

    sweeps[0].cells["novel"] = sweeps[0].cells["novel_low"] = 1
    assert unexplained(sweeps[0]) == [("cells", "novel"), ("cells", "novel_low")]
