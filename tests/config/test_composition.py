"""Composition equals that of Hydra's own multirun, apart from reversed ranges and unquoted names."""

import itertools

import pytest
from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hypothesis import example, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import basinlab
from basinlab.config.compose import Composer
from basinlab.config.grammar import parsed, values_of
from basinlab.config.search_path import HOME

NUMBERS = ["3", "1e-3,0.1", "range(2)", "choice(5)", "sort(3,1)", "float(range(1,3))", "null", "${loss.l2}"]
VALUES = {
    "data": ["iris", "iris,spirals", "glob(*or)", "{seed:3}", "{seed:1},{seed:2}", "{path:'a b'}"],
    "optimizer": ["adam", "sgd,momentum", "glob(*,exclude=s*)", "{lr:0.1}", "{eps_root:1}"],
    "init": ["plane", "glob(h*)", "{scale:${optimizer.lr}}"],
    "model.hidden": ["[2],[8,4]", "[3,3]", "[]", "sort([4,2])"],
    "optimizer.lr": NUMBERS,
    "optimizer.b1": NUMBERS,
    "init.scale": [*NUMBERS, "${optimizer.lr}"],
    "seed": [*NUMBERS, "${hydra:job.num}"],
    "data.path": ["${hydra:runtime.cwd}/a.csv", "${hydra:runtime.choices.data}", "${oc.env:HOME}", "a\\,b,c"],
    "name": ["'a, b=c'", "${hydra:job.override_dirname}", "${data.name}-${seed}", "???"],
    "copy": ["${optimizer}", "{a:{b:1}}"],
    "copy.lr": ["7"],
    "optimizer@spare": ["adam"],
}
LINES = st.one_of(
    *(
        st.builds(
            f"{{}}{key}={{}}".format, st.sampled_from(["", "", "", "++", "++", "+"]), st.sampled_from(values)
        )
        for key, values in VALUES.items()
    ),
    st.sampled_from(["~optimizer.lr", "~data", "~init", "~init.scale", "~seed=0", "~train", "~data=xor"]),
)


def stock_config(job, number):
    config = compose("config", job, return_hydra_config=True)
    config.hydra.job.num = number
    HydraConfig.instance().set_config(config)
    try:
        task = OmegaConf.masked_copy(config, [key for key in config if key not in ("hydra", "sweep")])
        plain = OmegaConf.to_container(task, resolve=True, throw_on_missing=True)
    finally:
        HydraConfig.instance().cfg = None
    return plain | {"name": plain.get("name") or "basinlab", "experiment": None}


@pytest.fixture(scope="module")
def composer():
    return Composer()


@settings(max_examples=20)
@given(st.lists(LINES, max_size=4))
@example(["data=iris", "+data={seed:3}", "optimizer=adam", "++optimizer={lr:0.1}"])
@example(["loss=glob(*)", "data.path=${hydra:runtime.cwd}/a.csv", "seed=${hydra:job.num}"])
@example(["seed=1,2", "~optimizer.lr", "+optimizer.lr=3", "seed=4", "++seed=5"])
@example(["+copy=${optimizer}", "copy.lr=7"])
@pytest.mark.slow
def test_cells_are_those_of_stock_hydra_in_its_order(composer, lines):
    with initialize_config_dir(str(HOME / "conf"), version_base=None):
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        try:
            (jobs,) = BasicSweeper.split_arguments(parser.parse_overrides(lines), None)
            expected = [stock_config(job, number) for number, job in enumerate(jobs)]
        except (HydraException, OmegaConfBaseException, ValueError):
            with pytest.raises(basinlab.InputError):
                composer.cells(lines)
        else:  # inside another program's Hydra
            assert [cell.config for cell in composer.cells(lines)] == expected
    assert not HydraConfig.initialized()


@given(
    st.integers(-99, 99), st.integers(-99, 99), st.integers(1, 30), st.booleans(), st.sampled_from([1, 0.25])
)
@example(30, 75, 20, True, 1)
def test_a_sorted_range_has_the_values_of_the_range(start, stop, size, reverse, unit):
    step = size if stop > start else -size
    expected = sorted((value * unit for value in range(start, stop, step)), reverse=reverse)
    line = f"seed=sort(range({start * unit},{stop * unit},{step * unit}),reverse={reverse})"
    if expected:
        assert list(map(float, values_of(parsed(line)))) == expected
    else:
        with pytest.raises(basinlab.InputError, match="gives no values"):
            values_of(parsed(line))


def test_a_shuffled_sweep_has_every_value_in_an_order_that_repeats():
    orders = [values_of(parsed(f"{key}=shuffle(range(20))")) for key in ("seed", "data.seed")]
    assert orders[0] == orders[1] != sorted(orders[0], key=int) == [str(seed) for seed in range(20)]


def test_the_time_is_the_same_in_every_cell(composer):
    assert len({cell.config["name"] for cell in composer.cells(["name=t${now:%f}", "seed=0,1,2"])}) == 1


def test_a_group_on_hydras_search_path_is_a_group(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra" / "five.yaml").write_text("# @package _global_\nseed: 5\n")
    (cell,) = Composer().cells([f"hydra.searchpath=[file://{tmp_path}]", "+extra=five"])
    assert cell.config["seed"] == 5 and "extra" not in cell.config


def test_a_dictionary_is_merged_into_an_experiments_choice_and_into_your_own_data(composer):
    plain, merged = (composer.cells(["experiment=xor_minima", *more]) for more in ([], ["++data={seed:3}"]))
    assert [cell.config for cell in merged] == [
        c.config | {"data": c.config["data"] | {"seed": 3}} for c in plain
    ]
    (own,) = composer.cells(["data=iris", "+data={seed:3}"], own_data=True)
    assert (own.config["data"]["name"], own.config["data"]["seed"]) == ("file", 3)


def test_what_is_swept_inside_a_dictionary_or_a_list_is_a_column():
    lines = ["optimizer=sgd,adam", "++optimizer={lr:0.1},{lr:0.2}", "model.hidden=[2]", "model.hidden.0=3,4"]
    listed = basinlab.dry_run([*lines, "store=/nonexistent"])
    assert listed[["optimizer.name", "optimizer.lr", "model.hidden"]].to_numpy().tolist() == [
        list(values) for values in itertools.product(["sgd", "adam"], [0.1, 0.2], [[3], [4]])
    ]


NAMES = [
    "récolte.csv", "fruit (1).csv", "~/fruit.csv", "Slowness (%)", "mass [g]", "#id", "log(price)", "l'été",
    "[old] fruit.csv", "mass (g, dry)", "R&D", "温度", "a=b", "range (km)", "2024 (Q1)", "C:\\données\\a.csv",
]  # fmt: skip


@settings(max_examples=30)
@given(
    st.sampled_from(NAMES), st.sampled_from([*NAMES, "plain"]), st.sampled_from(["path", "target", "drop"])
)
def test_names_work_as_typed(composer, first, second, key):
    def values(line):
        return [cell.config["data"][key] for cell in composer.cells([line])]

    assert values(f"data.{key}={first}") == [first]
    assert values(f"data.{key}={first},{second}") == [first, second]
    assert values(f"data.{key}=[{first}, {second},3],['x, y']") == [[first, second, 3], ["x, y"]]
    assert values(f"+data={{{key}:{first}}}") == [first]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("store=résultats (2)", ["résultats (2)"]),
        ("store=postgresql://host/db?sslmode=require", ["postgresql://host/db?sslmode=require"]),
        ("name=choice(été,hiver #2)", ["été", "hiver #2"]),
        ("name=${data.name} (é)", ["xor (é)"]),
        ("name=é\\, è", ["é, è"]),
    ],
)
def test_names_mix_with_hydras_grammar(composer, line, expected):
    assert [cell.config[line.partition("=")[0]] for cell in composer.cells([line])] == expected


@pytest.mark.parametrize(
    "line",
    [
        "optimizer.lr=0.1)", "optimizer.lr=0.1;0.2", "optimizer.lr=−0.1", "optimizer.lr=0.1,",
        "optimizer.lr=geomspace(0.1,1)", "model.hidden=[2,3", "model.hidden=[2][3]", "model.hidden=(2,3)",
        "model.hidden=[2;3]", "+model.width=3#", "+model.sizes=[a,b]]", "data.drop=[a,#b", "data.drop=[é,]",
        "data.path=choice(a,é", "data.path='é.csv", "data.target=range(1,2,3,4)", "data.missing=[a,b]c",
        "name=choise(a,b)", "store=é seed=1", "data.path=[é)", "seed=rnage(3)",
    ],
)  # fmt: skip
def test_a_typing_mistake_does_not_become_text(composer, line):
    with pytest.raises(basinlab.InputError, match="cannot read the override"):
        composer.cells([line])
