"""Runs the examples in the docstrings of src/. They share one scratch folder, and so one store."""

import re

import pytest

import basinlab

# The sweep that the docstring of `basinlab.Sweep` makes, and that the examples of its methods go on with.
EXAMPLE_SWEEP = ["optimizer.lr=0.3,1", "population.inits=8", "loss.l2=1e-4", "figures.enabled=false"]


@pytest.fixture(scope="session")
def _doctest_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("doctests")


@pytest.fixture(scope="session")
def _example_sweep(_doctest_folder):
    return basinlab.run([*EXAMPLE_SWEEP, f"store='{_doctest_folder / 'results'}'"], quiet=True)


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch):
    """Keeps every test from a tracking server. An example gets `basinlab`, and `sweep` if it makes none."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("_doctest_folder"))
        names, source = request.node.dtest.globs, "".join(e.source for e in request.node.dtest.examples)
        names["basinlab"] = basinlab
        if re.search(r"\bsweep\b", source) and not re.search(r"^sweep = ", source, re.MULTILINE):
            names["sweep"] = request.getfixturevalue("_example_sweep")
