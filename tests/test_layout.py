"""The rules of docs/development.md on what may import what."""

import ast
import os
import shutil
import subprocess
import sys
import tarfile
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import basinlab

ROOT, PACKAGE = Path(__file__).parents[1], Path(basinlab.__file__).parent


def imported_by(script, *arguments):
    """The top-level packages that a fresh interpreter has imported after the script."""
    script += "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_no_modules_form_a_cycle():
    """The import linter compares siblings, and so misses a cycle through a package's own __init__."""
    graph = grimp.build_graph("basinlab", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_the_import_contracts_catch_planted_imports(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "basinlab", ignore=shutil.ignore_patterns("*.pyc", "*.csv"))
    planted = {
        "store/disk.py": "basinlab.figures.catalogue",  # upwards
        "config/quoting.py": "basinlab.config.grammar",  # a cycle within a layer
        "report/page.py": "basinlab.measurements.escape",  # a topic
        "runner/keys.py": "mlflow",
        "analysis/kinds.py": "hydra",
        "data/limits.py": "jax",
    }
    for path, module in planted.items():
        with (copy / path).open("a") as file:
            file.write(f"\ndef planted():\n    import {module}\n")
    command = [
        Path(sys.executable).with_name("lint-imports"),
        "--no-cache",
        ROOT / "pyproject.toml",
    ]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "Contracts: 0 kept, 6 broken" in done.stdout


def test_looking_at_a_sweep_imports_neither_jax_nor_hydra(tmp_path):
    with tarfile.open(ROOT / "tests/store/format_1.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    script = """
import sys, basinlab, basinlab.cli
assert len(basinlab.load(store=sys.argv[1]).minima)
for command in ("ls", "show"):
    assert basinlab.cli.main([command, "--store", sys.argv[1]]) == 0
"""
    found = imported_by(script, str(tmp_path / "results"))
    assert "mlflow" in found and not found & {"jax", "hydra", "matplotlib"}


def test_a_dask_worker_imports_neither_hydra_nor_mlflow():
    found = imported_by("import basinlab.runner.training.worker")
    assert "jax" in found and not found & {"hydra", "omegaconf", "mlflow"}


def type_names(source):
    """The classes that a module defines, and its type aliases, which are written in CamelCase."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            names = (each.id for each in ast.walk(target) if isinstance(each, ast.Name))
            yield from (name for name in names if name.lstrip("_")[:1].isupper() and not name.isupper())


def test_no_type_name_is_defined_twice():
    assert [*type_names("class A: ...\nKey, LIMIT, x = int, 1, 2\n_Row: type = list")] == ["A", "Key", "_Row"]
    homes = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in type_names(path.read_text("utf-8")):
            homes[name].append(str(path.relative_to(PACKAGE)))
    assert len(homes) > 100 and {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
