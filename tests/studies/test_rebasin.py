"""The claims of the study `rebasin`, at a small size."""

import re
from pathlib import Path

import basinlab
from basinlab import figures
from basinlab.data import standard


def test_matching_lowers_the_barrier_and_more_so_in_wider_networks(run):
    widths = "model.hidden=[16,16,16],[128,128,128]"
    sweep = run(f"experiment=rebasin data=digits train.epochs=20 population.inits=6 {widths}")
    table = figures.matched_barriers.table(sweep, x="model.hidden")
    assert table["value"].tolist() == sweep.cells["connectivity_error_barrier"].tolist()
    narrow, wide = table["value"].to_numpy().reshape(2, 4)
    for unmatched, weights, activations, repaired in (narrow, wide):
        assert unmatched > 2 * max(weights, activations) and repaired < weights
    assert (wide[1:] < narrow[1:] / 2).all() and wide[0] > 0.2


def test_it_trains_on_digits_where_fashion_mnist_is_not_installed(store, tmp_path, monkeypatch):
    monkeypatch.setattr(standard, "DEBIAN_FOLDER", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cells = basinlab.dry_run(["experiment=rebasin", f"store='{store}'", "model.hidden=[16,16,16]"])
    assert set(cells["weights"]) == {65 * 16 + 2 * 17 * 16 + 17 * 10}


def test_the_manuals_examples_run(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    usual = basinlab.run
    monkeypatch.setattr(basinlab, "run", lambda lines, **own: usual([*lines, "figures.enabled=false"], **own))
    page = (Path(__file__).parents[2] / "docs" / "connectivity.md").read_text("utf-8")
    first, own = {}, {"__name__": __name__}
    for code, names in zip(re.findall(r"```python\n(.*?)```", page, re.DOTALL), (first, own), strict=True):
        exec(code, names)
    assert first["unmatched"]["test_accuracy"].min() + 0.05 < first["matched"]["test_accuracy"].min() > 0.9
    assert own["sweep"].configs[0]["connectivity.align"] == "weights"
