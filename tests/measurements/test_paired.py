import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from basinlab import InputError
from basinlab.cli import main

XOR = "loss.l2=1e-4 init.scale=2 train.epochs=300 population.inits=60 effects.enabled=false"


def test_member_by_member_from_python_and_the_command_line(run, store, tmp_path, capsys):
    sweep = run(f"{XOR} optimizer.lr=0.5,8 census.enabled=true")
    (a, b), paired = map(sweep.cell_members, (0, 1)), sweep.compare(0, 1)
    assert paired.differences.loc["loss", "difference"] == pytest.approx((b["loss"] - a["loss"]).mean())
    best = paired.differences.loc["best_share"]
    assert [best["a"], best["b"]] == pytest.approx(sweep.cells["best_share"].tolist())
    assert best["difference_low"] < best["b"] - best["a"] < best["difference_high"]
    counts = paired.transitions.set_index(["a_minimum", "b_minimum"])["count"]
    assert (
        counts.to_dict() == pd.Series(zip(a["minimum"], b["minimum"], strict=True)).value_counts().to_dict()
    )

    assert main(["compare", "--store", str(store), "--cells", "1", "0", "--out", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    assert "A is cell 1: optimizer.lr=8" in shown and "[?]" not in shown
    written = pd.read_csv(tmp_path / "differences.csv", index_col="figure")
    np.testing.assert_allclose(written["difference"], -paired.differences["difference"])
    assert main(["compare", "--store", str(store), "--cells", "0", "2"]) == 2


def test_unlike_designs_and_sampled_censuses_pair_start_by_start(run):
    sweep = run(f"{XOR} optimizer.lr=4 population.orders=null,3 census.enabled=true census.sample=45")
    (a, b), paired = map(sweep.cell_members, (0, 1)), sweep.compare(0, 1)
    assert paired.differences.loc["loss", "difference"] == pytest.approx(b["loss"].mean() - a["loss"].mean())
    both = a.dropna(subset="verdict").merge(b.dropna(subset="verdict"), on="init")
    assert 0 < paired.differences.loc["best_share", "pairs"] == both["init"].nunique() < 45
    shares = paired.transitions.set_index(["a_minimum", "b_minimum"])["share"].to_dict()
    assert shares == pytest.approx(both[["minimum_x", "minimum_y"]].value_counts(normalize=True).to_dict())


def test_what_cannot_be_compared(run):
    sweep = run(f"{XOR} seed=0,1 loss.l2=1e-4,1e-3 census.enabled=true")
    cells = sweep.cells.set_index(["seed", "loss.l2"])["cell"]
    with pytest.raises(InputError, match="different initializations"):
        sweep.compare(cells[0, 1e-4], cells[1, 1e-4])
    paired = sweep.compare(cells[0, 1e-4], cells[0, 1e-3])
    assert paired.transitions.empty and "best_share" not in paired.differences.index
    assert "different landscapes" in paired.notes[0]


def test_a_sampled_census_pairs_with_a_whole_one_on_the_members_of_both(run):
    sweep = run(
        f"{XOR} optimizer.lr=4 population.inits=12 order=all census.enabled=true census.sample=null,100"
    )
    sampled, paired = sweep.cell_members(1).dropna(subset="verdict"), sweep.compare(0, 1)
    assert (sampled.groupby("init")["minimum"].nunique() > 1).any()
    assert paired.transitions["a_minimum"].equals(paired.transitions["b_minimum"])  # the same trainings
    assert paired.differences.loc["best_share", ["difference", "pairs"]].tolist() == [0, 100]


@pytest.mark.slow
def test_a_metric_that_some_members_lack_is_blank_as_its_mean_is(run):
    sweep = run(
        "optimizer.lr=0.1,0.2 train.epochs=2 population.inits=12",
        metrics={"log_weight": lambda params, landscape: jnp.log(params[0][0, 0])},
    )
    assert 0 < sweep.members["log_weight"].count() < 24 and sweep.cells["log_weight_mean"].isna().all()
    assert sweep.compare(0, 1).differences.loc["log_weight", ["a", "b", "difference"]].isna().all()
