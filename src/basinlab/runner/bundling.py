"""Packs a sweep with the user's own files, its command and its versions."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir
from importlib.metadata import packages_distributions, version
from pathlib import Path
from textwrap import indent

from basinlab.errors import InputError
from basinlab.figures.drawings import style_files
from basinlab.measurements.kit.results import Results
from basinlab.runner import reproducing, sources
from basinlab.store.bundles import RUNS, SOURCE, Bundle, shareable, write_bundle

_README = """\
# A sweep from basinlab

This file holds the results of one sweep, with the data as it was trained on. Leave it zipped.

    basinlab show --store {name}       # prints the results, and runs none of the bundle's code
    basinlab reproduce {name}          # runs the bundle's code: trains again, and compares

In Python, `basinlab.load(store={path!r})` opens it.

| Path | Holds |
|---|---|
| `{runs}/{sweep}/` | the sweep's record and tables, and any figures and `report.html` |
| `{runs}/` | the other runs: the data sets, and each cell's weights, metrics and analyses |
| `{source}/` | the author's own code and config files, if there are any |
| `requirements.txt` | the versions of the packages |

## How it was made

{provenance}
"""


def _config_files(results: Results) -> Iterator[Path]:
    """The config folder and the experiment files that the recorded command names."""
    words = shlex.split(results.provenance["command"])
    if "--config-dir" in words:
        folder = Path(words[words.index("--config-dir") + 1]).expanduser()
        yield from (
            path for path in sorted(folder.rglob("*.yaml")) if not _is_hidden(path.relative_to(folder))
        )
    for word in words:
        key, _, values = word.partition("=")
        if key.lstrip("+") == "experiment":
            paths = (Path(each.strip("'\"")).expanduser() for each in values.split(","))
            yield from (path for path in paths if path.suffix == ".yaml" and path.is_file())


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part in ("__pycache__", "site-packages") for part in path.parts)


def _named(path: Path, home: Path) -> Iterator[tuple[str, Path]]:
    """Yields a file, or a folder's files, each with its path below `home` if it is there."""
    if not path.exists():
        raise InputError(f"{path} cannot be packed, because it does not exist")
    path = Path(os.path.abspath(path))
    base = home if path.is_relative_to(home) else path.parent
    inside = [each for each in sorted(path.rglob("*")) if not _is_hidden(each.relative_to(path))]
    yield from ((each.relative_to(base).as_posix(), each) for each in (path, *inside) if each.is_file())


def _requirements(results: Results, imported: Iterable[str]) -> str:
    """Pins what the sweep recorded, and the other packages that its code imports as they are now."""
    pins = dict(each.split() for each in results.provenance["versions"].split(", "))
    python, providers = pins.pop("python"), packages_distributions()
    others = {name: version(name) for top in sorted(imported) for name in providers.get(top, ())}
    return f"# Python {python}\n" + "".join(f"{name}=={pin}\n" for name, pin in (others | pins).items())


def _user_files(results: Results, include: Sequence[Path]) -> tuple[dict[str, Path], set[str]]:
    recorded = Path(results.provenance.get("directory", ""))
    home = (recorded if recorded.is_dir() else Path.cwd()).absolute()
    script = None
    if line := results.provenance.get("script"):  # it may have moved here with its folder
        places = (Path(shlex.split(line)[0]), Path(shlex.split(line)[0]).name)
        script = next((Path(each).absolute() for each in places if Path(each).is_file()), None)
    names = [name for name in sources.targets_in(results.configs) if ":" not in name]
    files, imported = sources.own_files(
        names, script, [home, *([script.parent] if script else ()), Path.cwd()]
    )
    with chdir(home):
        named = [
            each for path in (*_config_files(results), *style_files(results)) for each in _named(path, home)
        ]
    named += [each for path in include for each in _named(path, home)]
    for name, path in named:
        if not files.setdefault(name, path).samefile(path):
            raise InputError(f"{path} and {files[name]} would both be packed as {name}")
    return files, imported


def bundle(
    sweep: Results, path: str | os.PathLike[str], include: Sequence[str | os.PathLike[str]] = ()
) -> list[str]:
    """Packs a sweep into a zip file, with its data, your own source files, its command and its versions.

    Your code is imported from the packed files, to check that it is still the code that was trained.

    Args:
        sweep: The sweep.
        path: The file to write, whose name ends in ".zip". `basinlab.load(store=path)` opens it.
        include: More files or folders to pack, such as a notebook or the original data file.

    Returns:
        The names of your own files that were packed.

    Raises:
        InputError: Your code is missing or has changed since training, or `path` is some other file.

    Example:
        >>> basinlab.bundle(sweep, "paper.zip")
        []
        >>> basinlab.load(store="paper.zip").members.equals(sweep.members)
        True
    """
    if isinstance(sweep.store, Bundle):
        raise InputError(f"this sweep is in the bundle {sweep.store.location} already")
    path, results = Path(path).expanduser(), Results.read(sweep.store, sweep.id)
    listed = [include] if isinstance(include, str | os.PathLike) else include
    files, imported = _user_files(results, [Path(each).expanduser() for each in listed])
    files = {name: file for name, file in files.items() if file != path.absolute()}
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in files if name.endswith(".py")):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(files[name], Path(folder, name))
        reproducing.check_source(results, Path(folder), imported)
    provenance = "\n".join(f"{key}: {text}" for key, text in shareable(results.provenance).items())
    readme = _README.format(
        name=shlex.quote(path.name),
        path=path.name,
        sweep=results.id,
        runs=RUNS,
        source=SOURCE,
        provenance=indent(provenance, "    "),
    )
    others: dict[str, bytes | Path] = {f"{SOURCE}/{name}": file for name, file in files.items()}
    others |= {"README.md": readme.encode(), "requirements.txt": _requirements(results, imported).encode()}
    write_bundle(path, results.store, results.id, results.manifest, others)
    return sorted(files)
