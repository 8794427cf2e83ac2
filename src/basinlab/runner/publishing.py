"""A sweep's tables, figures and report: in its own run, where the MLflow UI shows them, or in a folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from basinlab.errors import StoreError, SweepError, one_line
from basinlab.figures import drawings
from basinlab.figures.drawings import Drawing
from basinlab.figures.kit.joining import JoinedResults
from basinlab.measurements.kit.results import Results
from basinlab.report.overview import overview
from basinlab.report.summary import show_sweep, sweep_arguments
from basinlab.report.terminal import Terminal
from basinlab.store.disk import Writer, bytes_files
from basinlab.store.export import write_table
from basinlab.store.files import RunFiles, json_file
from basinlab.store.labels import label
from basinlab.store.outputs import write_outputs
from basinlab.store.records import provenance_tags

if TYPE_CHECKING:
    from basinlab.figures.catalogue import Choice

REPORT, INDEX = "report.html", "figures/index.json"
LOOK_BACK = 100  # sweeps, for one that has the same figures


def _key(results: Results) -> str:
    """All that the figures depend on."""
    from basinlab.runner import keys  # imports JAX

    cells = [vars(each) for each in results.manifest.cells]
    code = keys.code(keys.FIGURE_CODE)
    styles = [path.read_text() for path in drawings.style_files(results)]
    return keys.digest(results.varied, cells, code, version("matplotlib"), styles)


def _stored(results: Results, key: str) -> list[Drawing] | None:
    """The drawings of a recent sweep with the same cells, if they are all still there."""
    command = provenance_tags(results.provenance)["basinlab.command"]
    for run in results.store.find("sweep", limit=LOOK_BACK):
        if run.data.tags.get("basinlab.command") == command:
            files = RunFiles(results.store, run.info.run_id)
            try:
                if files.whole(INDEX) and (index := files.json(INDEX))["key"] == key:
                    return [
                        Drawing(name, about, {s: files.bytes(f"figures/{name}.{s}") for s in ("csv", "png")})
                        for name, about in index["figures"].items()
                    ]
            except StoreError:
                continue
    return None


def _draw(
    results: Results, choices: Sequence["Choice"], formats: Sequence[str], dpi: int, terminal: Terminal
) -> tuple[list[Drawing], dict[str, str]]:
    """Calls `draw_all`, and shows its progress."""
    with terminal.progress("Drawing the figures", work=len(choices)) as tally:

        def one_by_one() -> Iterator["Choice"]:
            for choice in choices:
                yield choice
                tally.advance(1)

        return drawings.draw_all(results, one_by_one(), formats, dpi)


def _drawn(results: Results, terminal: Terminal) -> dict[str, Writer]:
    from basinlab.report.page import report

    key, faults, tables = _key(results), dict[str, str](), results.measured_tables()
    if (drawn := _stored(results, key)) is None:
        from basinlab.figures.catalogue import choose

        drawn, faults = _draw(results, choose(results), ["png"], drawings.SCREEN_DPI, terminal)
    for name, why in faults.items():
        terminal.err.print(f"{name} was not drawn: {why}")
    contents = {f"figures/{name}": content for name, content in drawings.files_of(results, drawn).items()}
    contents[REPORT] = report(results, drawn, faults, tables)
    index = {"key": None if faults else key, "figures": {each.name: each.about for each in drawn}}
    files: dict[str, Writer] = {f"{name}.csv": partial(write_table, table) for name, table in tables.items()}
    return files | bytes_files(contents) | {INDEX: json_file(index | {"faults": faults})}


def _published(results: Results) -> set[str]:
    """The paths of the tables and figures that `publish` put into the sweep's run."""
    has_figures = results.store.sizes(results.id, "figures").get(INDEX)
    figures = RunFiles(results.store, results.id).json(INDEX)["figures"] if has_figures else []
    paths = {f"figures/{name}.{suffix}" for name in figures for suffix in ("csv", "json", "png")}
    return paths | {f"{name}.csv" for name in results.table_names}


def publish(
    results: Results,
    terminal: Terminal,
    before: Results | None = None,
    commands: Sequence[str] = (),
    show: bool = True,
) -> None:
    """Prints a stored sweep, prepares its view in MLflow, and puts its tables, figures and report in its run.

    Args:
        results: The sweep.
        terminal: Where it is printed.
        before: The same sweep before its measurements changed. Its tables and figures are removed.
        commands: For each cell, a command that trains it alone.
        show: Whether to print its summary.

    Raises:
        SweepError: If one of those steps fails. The others are still taken, and the error names the sweep.
    """
    store, has_report = results.store, any(config.get("figures.enabled") for config in results.configs)

    def print_summary() -> None:
        with suppress(SystemExit):  # which Rich raises when nobody reads on, as under `basinlab run | head`
            show_sweep(terminal, results)

    def prepare_view() -> None:
        with terminal.progress("Preparing the view in MLflow"):
            label(results, overview(results), REPORT if has_report else None, commands)

    def write_files() -> None:
        store.attach(results.id, {"cells.csv": partial(write_table, results.cells)})
        files = _drawn(results, terminal) if has_report else {}
        if before:
            store.remove(results.id, _published(before) - files.keys())
        if files:
            store.attach(results.id, files)

    steps = {"summary": print_summary} if show else {}
    export = f"`basinlab export {sweep_arguments(results)}`"
    kept, errors = f"The results are stored, and {export} writes their tables", {}
    for name, step in (steps | {"view in MLflow": prepare_view, "report": write_files}).items():
        try:
            step()
        except StoreError as error:  # the other steps would meet it too
            raise StoreError(f"{error}. {kept}") from error
        except Exception as error:
            errors[name] = error
    if errors:
        failed = "; ".join(f"the {name} failed with {one_line(error)}" for name, error in errors.items())
        raise SweepError(f"{failed}. {kept}") from next(iter(errors.values()))


def write_figures(
    results: Results, folder: Path, entries: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> tuple[list[Path], dict[str, str]]:
    """Writes the figures in every format, and the report, in place of the files of any other sweep.

    Nothing is written if no figure could be drawn, or if a faulty entry would cost the folder its report.

    Args:
        results: The sweep, or several that are joined, which have no report.
        folder: The output folder.
        entries: Figures to draw instead of the sweep's own choice. Each is YAML, as in `figures.draw`.
        options: Options for every figure that does not set them itself.

    Returns:
        The paths of the files, and the reason for each figure that could not be drawn.
    """
    from basinlab.config.grammar import figure_entry
    from basinlab.figures.catalogue import choose, parse, with_defaults
    from basinlab.report.page import report

    choices = parse([*map(figure_entry, entries)]) if entries else choose(results)
    choices = with_defaults(choices, options or {})
    drawn, faults = _draw(results, choices, drawings.FORMATS, drawings.PRINT_DPI, Terminal())
    if faults and (not drawn or (entries and (folder / REPORT).exists())):
        return [], faults
    contents = drawings.files_of(results, drawn)
    if not isinstance(results, JoinedResults):
        contents[REPORT] = report(results, drawn, faults, results.measured_tables())
    return write_outputs(folder, bytes_files(contents), results), faults
