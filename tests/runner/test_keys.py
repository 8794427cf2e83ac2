"""Changed inputs or code are never answered from old results."""

import ast
import sys
import types

import jax
import numpy as np
import pytest
from commands import assert_same_bits, member_epochs
from hypothesis import given
from hypothesis import strategies as st

from basinlab import InputError
from basinlab.config.compose import Composer
from basinlab.engine import compiler
from basinlab.runner import keys
from basinlab.runner.planning.plan import plan
from basinlab.runner.training.running import stored_keys

CODE = """
import jax, jax.numpy as jnp, numpy as np, optax

GAIN = 1.0
TABLE = np.linspace(0, 1, 5000)

def helper(x):
    return jnp.tanh(x)

def scaled(x):
    return GAIN * helper(x) * jnp.asarray(TABLE)[(4999 * jax.nn.sigmoid(x)).astype(int)]

class Net:
    def init(self, key, inputs, outputs):
        return jax.random.normal(key, (outputs, inputs))
    def apply(self, weights, x):
        return scaled(weights @ x)

def loss(outputs, targets):
    return jnp.sum(scaled(outputs - targets) ** 2)

def optimizer(rate):
    return optax.chain(optax.stateless(lambda steps, _: jax.tree.map(scaled, steps)), optax.sgd(rate))

def order(view):
    return jnp.argsort(scaled(view.landscape.example_losses(view.weights)))

def outside(view):
    rows = lambda epoch: np.roll(np.arange(4, dtype=np.int32), int(GAIN))
    return jax.pure_callback(rows, jax.ShapeDtypeStruct((4,), np.int32), view.epoch, vmap_method="sequential")
"""
TINY = "population.inits=2 train.epochs=2"


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell of a notebook, whose code has no file."""
    module = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", module)
    exec(CODE, vars(module))
    return lambda text: exec(text, vars(module))


def planned(overrides):
    return plan(Composer().cells([*TINY.split(), *overrides.split()]))


def both_keys(overrides):
    (cell,) = planned(overrides)
    return cell.key, cell.family


@pytest.mark.parametrize("group", ["model", "loss", "optimizer", "order"])
def test_a_helper_a_constant_or_one_number_of_an_array_changes_the_keys(notebook, group):
    overrides = f"{group}._target_=notebook.{'Net' if group == 'model' else group}"
    seen = [both_keys(overrides)]
    for edit in ("GAIN = 1.0000002", "TABLE[2500] += 1e-6", "helper = lambda x: jnp.sin(x)"):
        notebook(edit)
        seen.append(both_keys(overrides))
    assert len({key for pair in seen for key in pair}) == 8
    notebook(f"\n\n# The same code again, on other lines.\n{CODE}")
    assert both_keys(overrides) == seen[0]


def test_a_models_init_counts_where_it_draws_the_starts(notebook):
    before = both_keys("model._target_=notebook.Net init=model")
    notebook("Net.init = lambda self, key, inputs, outputs: jax.random.uniform(key, (outputs, inputs))")
    assert not set(both_keys("model._target_=notebook.Net init=model")) & set(before)


def test_code_that_calls_back_into_python_is_always_trained_anew(run, notebook):
    first = run(f"{TINY} order._target_=notebook.outside")
    notebook("GAIN = 2")
    second = run(f"{TINY} order._target_=notebook.outside")
    assert not np.array_equal(first.weights(0), second.weights(0))


def test_a_census_refuses_weights_that_other_code_trained(run, notebook):
    sweep = run(f"{TINY} loss._target_=notebook.loss")
    notebook("GAIN = 2")
    with pytest.raises(InputError, match="has changed since cell 0 was trained"):
        sweep.census(quiet=True)
    notebook("GAIN = 1.0001")  # too small a change to show in the stored losses
    with pytest.raises(InputError, match="cell 0 was trained with other code of yours"):
        sweep.census(quiet=True)


def test_a_census_takes_unchanged_code_after_an_upgrade(run, notebook, monkeypatch):
    sweep = run(f"{TINY} loss._target_=notebook.loss")
    monkeypatch.setattr(keys, "code", lambda places: "another basinlab")
    monkeypatch.setattr(keys.OwnCode, "of", lambda programs: keys.OwnCode("its other programs", False))
    assert sweep.census(quiet=True).members["verdict"].notna().all()
    notebook("GAIN = 2")
    with pytest.raises(InputError, match="has changed since cell 0 was trained"):
        sweep.census(quiet=True)


@pytest.mark.parametrize(
    ("overrides", "name", "contents"),
    [
        ("data=file data.path=", "rows.csv", ["x,y\n0,a\n1,b\n2,a\n", "x,y\n0,a\n1,b\n3,a\n"]),
        ("order=file order.path=", "orders.txt", ["0 1 2 3", "0 1 3 2"]),
        ("init=file init.path=", "starts.npy", [np.eye(2, 9), np.eye(2, 9) * 2]),
    ],
)
def test_a_file_counts_by_its_content_and_not_its_name(tmp_path, overrides, name, contents):
    def key(path, content):
        path.write_text(content) if isinstance(content, str) else np.save(path, content)
        return both_keys(f"{overrides}{path}")[0]

    first = key(tmp_path / name, contents[0])
    assert key(tmp_path / name, contents[1]) != first
    assert key(tmp_path / f"other-{name}", contents[0]) == first


@pytest.fixture
def edit(monkeypatch):
    """Changes the text of one of the package's files, as the keys see it."""
    monkeypatch.setattr(keys, "_installed", keys._installed.__wrapped__)
    return lambda path, change: monkeypatch.setitem(keys._SOURCES, path, change(keys._SOURCES[path]))


def test_the_engines_code_and_the_libraries_count_and_remarks_do_not(edit, monkeypatch):
    for place in (*keys.TRAINING_CODE, *keys.ANALYSIS_CODE, *keys.FIGURE_CODE):
        assert any(path.startswith(place) for path in keys._SOURCES), place
    first = both_keys("")
    edit("store/ui.py", lambda text: text + "x = 1\n")
    edit("analysis/intervals.py", lambda text: f"# A comment.\n{text}\n\n# Another.\n")
    edit("engine/loop.py", lambda text: text.replace('"""The one training loop', '"""The loop'))
    assert both_keys("") == first
    edit("engine/loop.py", lambda text: text + "x = 1\n")
    second = both_keys("")
    monkeypatch.setattr(keys, "version", lambda name: "99")
    assert len({*first, *second, *both_keys("")}) == 6


def test_a_change_to_the_intervals_stores_a_cell_anew_without_training_it(run, edit, trained):
    first = run(TINY)
    trained.clear()
    edit("analysis/intervals.py", lambda text: text + "x = 1\n")
    second = run(TINY)
    assert first.cells["run_id"][0] != second.cells["run_id"][0] and member_epochs(trained) == 0
    assert_same_bits(first, second)


def syntax(source):
    """By Python's own parser, without the docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(tree)


def test_only_remarks_are_left_out_of_the_packages_code():
    for path, source in keys._SOURCES.items():
        # A body that was only a docstring would be left empty, so a statement follows each docstring.
        lines, tree = source.splitlines(keepends=True), ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                lines[node.body[0].end_lineno - 1] += " " * node.body[0].col_offset + "pass\n"
        source = "".join(lines)
        assert ast.dump(ast.parse(keys.without_remarks(source).removeprefix(":"))) == syntax(source), path


@given(st.text("#:'\"\\\n a", max_size=12), st.text("#:'\"\\ a", max_size=12))
def test_text_in_a_string_counts_and_the_same_text_in_a_remark_does_not(text, comment):
    long = '"""' + text.replace("\\", "\\\\").replace('"', '\\"') + '"""'
    body = f"    return [{text!r}, {long}]"
    plain = keys.without_remarks(f"def f():\n{body}\n")
    assert body in plain
    assert keys.without_remarks(f"{long}\ndef f():  #{comment}\n    {long}\n\n{body}  #{comment}\n") == plain


@pytest.mark.parametrize(
    "overrides", ["optimizer.name=noisy_sgd", "model._target_=notebook.Net init=model"], ids=["noise", "init"]
)
def test_jaxs_random_settings_change_no_result(afresh, notebook, overrides):
    usual = afresh(f"{TINY} {overrides}")
    compiler._lowered.cache_clear()
    jax.config.update("jax_threefry_partitionable", False)
    try:
        assert_same_bits(afresh(f"{TINY} {overrides}"), usual)
    finally:
        jax.config.update("jax_threefry_partitionable", True)


def test_settings_that_cannot_be_fixed_change_the_keys(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    usual = both_keys("")
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=1")
    assert both_keys("") == usual
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_ftz=false")
    flagged = both_keys("")
    monkeypatch.delenv("XLA_FLAGS")
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        assert len({*usual, *flagged, *both_keys("")}) == 6
    finally:
        jax.config.update("jax_disable_most_optimizations", False)


def test_asking_what_is_stored_writes_nothing(run, store, tmp_path):
    assert stored_keys(planned(f"store={tmp_path / 'none'}")) == set()
    assert not (tmp_path / "none").exists()
    run(f"{TINY} seed=1")
    before, cells = (store / "mlflow.db").read_bytes(), planned(f"store={store} seed=0,1")
    assert stored_keys(cells) == {cells[1].key}
    assert (store / "mlflow.db").read_bytes() == before
