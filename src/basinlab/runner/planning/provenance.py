"""What a reader needs in order to get a result again.

A recorded command gives its result again, or refuses. Where the result depends on more than the command's own
words, such as a file, the command ends in `+sweep.expect=FINGERPRINT`, which is checked before any training.
"""

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from basinlab.config.compose import Composed
from basinlab.config.grammar import parsed, values_of
from basinlab.config.quoting import quoted
from basinlab.config.spec import dotted
from basinlab.config.spelling import override
from basinlab.engine.initializers import FixedInit
from basinlab.errors import InputError
from basinlab.measurements.kit.text import value_text
from basinlab.measurements.registry import MEASUREMENTS
from basinlab.runner.arguments import Call
from basinlab.runner.keys import backend, digest
from basinlab.runner.planning.plan import Cell
from basinlab.runner.sources import running_script, targets_in
from basinlab.store.location import redacted
from basinlab.store.old_commands import EXPECT, FROM_PYTHON, UNCHECKED

_PACKAGES = ("basinlab", "jax", "jaxlib", "optax", "numpy", "scipy", "hydra-core", "mlflow")
_UNSEEDED = "unseeded"
_GRIDS = "grids"  # begins the fingerprint of a call whose cells one command cannot spell
_PATHS = ("data.path", "data.test_path", "init.path", "order.path")
# The settings that change when a measurement is added to a stored sweep. Each has a part of a fingerprint.
_LATER = {key: each.added_later for key, each in MEASUREMENTS.items() if each.added_later}
_ANYWAY = "If you edited the command, or want to run it anyway, remove its +sweep.expect=…"
# What it means when each part of a fingerprint differs.
_CAUSES = (
    "its data, initial weights or orders differ. A file or a function of yours has changed, or a relative "
    "path leads to another file from this directory",
    "your own code differs. It has changed, it calls back into Python, or basinlab or JAX was upgraded",
    "its settings differ. The command, an experiment or config file, an environment variable or a default "
    "has changed",
    *(
        f"its {key} settings differ. The command, or an experiment or config file, has changed"
        for key in _LATER
    ),
)


def _git_commit() -> dict[str, str]:
    """Returns the working directory's git commit, and whether files differ from it, if it has one."""
    if shutil.which("git") is None:
        return {}
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    lines = subprocess.run(command, capture_output=True, check=False).stdout.splitlines()
    if not lines or lines[0].endswith(b"(initial)"):
        return {}
    dirty = any(not line.startswith(b"#") for line in lines)
    return {"git_commit": lines[0].split()[-1].decode(), "git_dirty": str(dirty).lower()}


def environment() -> dict[str, str]:
    """Returns the versions of Python and of the main packages, and the backend."""
    versions = [f"python {platform.python_version()}", *(f"{name} {version(name)}" for name in _PACKAGES)]
    return {"versions": ", ".join(versions), "backend": backend()}


def _short(value: Any) -> str:
    return digest(value)[:8]


def _has_own_code(cell: Cell) -> bool:
    return any(not target.startswith("basinlab.") for target in targets_in(cell.config))


def _inputs(cell: Cell, has_held_out: bool) -> list[Any]:
    """Returns the user's own inputs. Built-in data is left out, because its rounding varies by machine."""
    initializer, spec, data = cell.job.population.initializer, cell.spec, cell.requested.data
    return [
        cell.data.digest if has_held_out or data.name == "file" or data.path else None,
        initializer.weights
        if spec.init.name in ("file", "model") and isinstance(initializer, FixedInit)
        else None,
        cell.job.stored_arrays if spec.order.path else None,
    ]


def _code(cell: Cell) -> str | None:
    if not (cell.own_code and _has_own_code(cell)):
        return None
    code = cell.own_code.with_metrics
    return cell.key if code.opaque else code.digest  # such a key is never the same twice


def _settings(cell: Cell) -> list[Any]:
    """Returns a cell's settings, except those that change no result and those that `_later_part` holds."""
    apart = {"name", "question", "experiment", "executor", *MEASUREMENTS}
    training = {
        key: value
        for key, value in cell.config.items()
        if value is not None and key.partition(".")[0] not in apart and key not in _PATHS
    }
    fixed = {key: {n: v for n, v in cell.asked[key].items() if n not in _LATER[key]} for key in _LATER}
    return [training, cell.asked | fixed | {"figures": None}]


def _later_part(key: str, asked: Iterable[Mapping[str, Any]]) -> str:
    return _short(sorted({repr([each[name] for name in _LATER[key]]) for each in asked}))


def _unused(cell: Cell) -> dict[str, str]:
    """Returns the keys that only other cells use, each with any override that clears it."""
    groups = {"model", "optimizer", "order", "train"}
    asked, used = (
        dotted(each.model_dump(mode="json", include=groups)) for each in (cell.requested, cell.spec)
    )
    return {
        key: override(key, used[key]) if key in used else ""
        for key, value in asked.items()
        if value and not used.get(key)
    }


@dataclass(frozen=True)
class Invocation:
    """A call of `run`, as the user made it.

    Attributes:
        call: Its overrides, what they were composed into, and what was passed from Python.
    """

    call: Call

    def __post_init__(self) -> None:
        if FROM_PYTHON in self._expected and not self._has_data:
            raise InputError(
                "this command was recorded for data that was passed from Python, which a command cannot "
                "hold. Pass its overrides and the same data to basinlab.run(overrides, data=…), with any "
                "validation= and test="
            )
        if _GRIDS in self._expected and self.call.is_one_command:
            raise InputError(
                "this command was recorded for a grid from Python that one command cannot spell. Pass its "
                "overrides and the same grid to basinlab.run(overrides, grid=…)"
            )
        if self._expected == [_UNSEEDED]:
            raise InputError(
                "this command would not give its recorded result: its search takes no seed, or continues a "
                f"stored study. {_ANYWAY}"
            )
        if UNCHECKED in self._expected:
            raise InputError(
                "this command would not give its recorded result for certain: basinlab 0.1 recorded it, and "
                "it depends on your own files or code, or on defaults or results that have changed since "
                f"(see the changelog). {_ANYWAY}"
            )

    @property
    def _has_data(self) -> bool:
        return self.call.passed.data is not None or self.call.passed.has_held_out

    @property
    def _expected(self) -> list[str]:
        expect = self.call.requests[0].sweep.expect
        return expect.split("-") if expect else []

    def _needs_more_than_its_words(self, cells: Sequence[Cell]) -> bool:
        return bool(
            self._has_data
            or not self.call.is_one_command
            or any(each.composer.config_dir or each.composer.experiments for each in self.call.requests)
            or any("$" in line or "hydra.searchpath" in line for line in self.call.overrides)
            or any(_has_own_code(c) or any(map(c.config.get, (*_PATHS, "init.sweep"))) for c in cells)
        )

    def _parts(self, cells: Sequence[Cell], search_settings: Any = None) -> list[str]:
        return [
            _short([_inputs(cell, self.call.passed.has_held_out) for cell in cells]),
            _short([_code(cell) for cell in cells]),
            _short([search_settings, *map(_settings, cells)]),
            *(_later_part(key, [cell.asked[key] for cell in cells]) for key in _LATER),
        ]

    def checked_fingerprint(self, cells: Sequence[Cell], search_settings: Any = None) -> str | None:
        """Computes the fingerprint of the planned cells, and compares it with any in the command.

        Args:
            cells: The cells of a grid, or examples of the cells that a search can choose.
            search_settings: For a search, whatever decides which cells it chooses.

        Returns:
            The fingerprint, or None where the command's own words determine its result.

        Raises:
            InputError: The command was recorded for other data, code or settings.
        """
        if not (self._expected or self._needs_more_than_its_words(cells)):
            return None
        parts = self._parts(cells, search_settings)
        expected = [part for part in self._expected if part not in (FROM_PYTHON, _GRIDS)]
        for wanted, found, cause in zip(expected, parts, _CAUSES, strict=False):
            if wanted != found:
                raise InputError(f"this command would not give its recorded result: {cause}. {_ANYWAY}")
        return "-".join([FROM_PYTHON] * self._has_data + [_GRIDS] * (not self.call.is_one_command) + parts)

    def provenance(
        self,
        composed: Sequence[Composed],
        cells: Sequence[Cell],
        fingerprint: str | None,
        repeatable: bool = True,
    ) -> dict[str, str]:
        """Returns what is stored with the results: the command, versions, backend and git commit.

        Args:
            composed: The configs from which `cells` were planned.
            cells: As for `checked_fingerprint`.
            fingerprint: What `checked_fingerprint` returned.
            repeatable: False for a search that would choose other cells the next time.
        """
        command = self._command(composed, cells, fingerprint if repeatable else _UNSEEDED)
        return {
            "command": command,
            **({"directory": os.getcwd()} if fingerprint else {}),
            **(running_script() if self._has_data or self.call.passed.objects else {}),
            **environment(),
            **_git_commit(),
        }

    def cell_command(self, composed: Composed, cell: Cell) -> str:
        """Returns a command that trains one of the cells alone, with the same bits, or refuses."""
        request = next(
            each
            for each in self.call.requests
            if all(line in composed.overrides for line in each.lines if line.startswith("experiment="))
        )
        folder, unused = request.composer.experiments, _unused(cell)
        lines = []
        for line in composed.overrides:
            key = parsed(line).key_or_group
            if key == "experiment" and folder:
                lines.append(f"experiment={quoted(str(folder / f'{cell.requested.experiment}.yaml'))}")
            elif not (key in unused or key.startswith(("hydra/", "hydra.sweep", "hydra.launcher", "sweep."))):
                lines.append(line)
        lines += filter(None, unused.values())
        alone = Invocation(replace(self.call, overrides=lines, requests=[request], is_one_command=True))
        parts = (
            [FROM_PYTHON] * self._has_data + alone._parts([cell])
            if alone._needs_more_than_its_words([cell])
            else []
        )
        return alone._command([composed], [cell], "-".join(parts))

    def _command(self, composed: Sequence[Composed], cells: Sequence[Cell], expect: str | None) -> str:
        composer = self.call.requests[0].composer
        words = ["basinlab", "run", "-m"]
        words += ["--config-dir", os.fspath(composer.config_dir)] if composer.config_dir else []
        words += ["--config-name", composer.config_name] if composer.config_name != "config" else []
        words += [
            redacted(line) for line in self.call.overrides if parsed(line).key_or_group != "sweep.expect"
        ]
        # The latest sweep is another one by the time that this command is run again.
        earlier, *others = {cell.spec.init.sweep for cell in cells}
        if earlier and not others and not any(each.config["init"].get("sweep") for each in composed):
            words.append(f"init.sweep={quoted(earlier)}")
        return shlex.join([*words, EXPECT + expect] if expect else words)


def with_measurement(command: str, key: str, settings: Mapping[str, Any], choices: Mapping[str, int]) -> str:
    """Rewrites a recorded command for a measurement that was added afterwards.

    Args:
        command: The sweep's recorded command.
        key: The measurement.
        settings: The values of its `added_later` settings. None is `auto` for `enabled`, or else `null`.
        choices: For each of these settings, how many values the sweep's cells had.

    Returns:
        A command that trains the same cells and makes that measurement.
    """
    words = shlex.split(command)
    expect = words.pop().split("-") if words[-1].startswith(EXPECT) else []
    for name, value in settings.items():
        text = "auto" if name == "enabled" and value is None else value_text(value)
        places = [i for i, word in enumerate(words) if word.lstrip("+").startswith(f"{key}.{name}=")]
        # A key that was swept keeps its place and its number of values, so that the cells keep their numbers.
        for i in places:
            count = len(values_of(parsed(words[i])))
            words[i] = f"{words[i].partition('=')[0]}={','.join([text] * count)}"
        if not places:
            words.append(f"{key}.{name}={','.join([text] * choices[name])}")
    if len(expect) >= len(_CAUSES):
        expect[list(_LATER).index(key) - len(_LATER)] = _later_part(key, [settings])
    return shlex.join([*words, "-".join(expect)] if expect else words)
