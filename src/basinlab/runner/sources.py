"""Finds the user's own Python files, by reading their import statements. Nothing is run."""

import ast
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from basinlab.errors import InputError
from basinlab.store.location import redacted


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def running_script() -> dict[str, str]:
    """Returns the provenance entry "script", with its arguments, if this process runs a user's file."""
    path = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    if path.suffix != ".py" or _is_installed(path):
        return {}
    return {"script": shlex.join([str(path.absolute()), *map(redacted, sys.argv[1:])])}


def targets_in(value: Any) -> Iterator[str]:
    """Yields every `_target_` in a config, or in a list of configs."""
    if isinstance(value, list):
        for each in value:
            yield from targets_in(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from [each] if key.endswith("_target_") and isinstance(each, str) else targets_in(each)


def _imported(path: Path, package: str) -> Iterator[str]:
    """Yields the names that a file imports, in functions too. Some name a module's attribute."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{path} is not valid Python: {error}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= (package.count(".") + 1 if package else 0):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _home(top: str, folders: Sequence[Path]) -> Path | None:
    """Returns the folder from which a top-level module or package is imported."""
    spec = PathFinder.find_spec(top, [*map(str, folders), *sys.path])
    with suppress(ValueError):  # which a module that was made in memory raises
        spec = spec or find_spec(top)  # a package that is installed as editable may have its own finder
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    return Path(places[0]).absolute().parent if places and places[0] else None


def own_files(
    names: Iterable[str], script: Path | None, folders: Sequence[Path]
) -> tuple[dict[str, Path], set[str]]:
    """Follows the imports from some dotted names and a script, through the files that are the user's.

    Args:
        names: Dotted names, such as `_target_`s.
        script: A script of the user's, or None.
        folders: The folders to search before Python's import path.

    Returns:
        The user's files, by their path below an import folder; and the installed packages that they import.
    """
    files, installed = ({script.name: script} if script else {}), set[str]()
    waiting = [*names, *(_imported(script, "") if script else ())]
    while waiting:
        top, *_ = parts = waiting.pop().split(".")
        if top in (*sys.stdlib_module_names, "__main__", "basinlab") or not (home := _home(top, folders)):
            continue
        if _is_installed(home) or any(home.glob("*.dist-info")):  # which pip --target leaves
            installed.add(top)
            continue
        for stem in ("/".join(parts[: n + 1]) for n in range(len(parts))):
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if name not in files and (home / name).is_file():
                    files[name] = home / name
                    waiting += _imported(home / name, name.rpartition("/")[0].replace("/", "."))
    return files, installed
