"""The command that draws stored sweeps."""

import re
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import basinlab
from basinlab.cli.base import STORE_HELP, Commands
from basinlab.errors import InputError

if TYPE_CHECKING:
    from basinlab.measurements.kit.results import Results

_LOOK = {
    "width": "in inches, or as 86mm, 8.6cm or 234pt; or single or double",
    "height": "likewise",
    "font": "an installed family",
    "font_size": "of all text, in points",
    "style": "a Matplotlib style file, or a style's name",
}
EPILOG = """\
examples:
  basinlab figures --out paper --width 86mm --font-size 8
  basinlab figures SGD=c4869f3d Adam=7c697c27 --draw 'curves: {metric: test_accuracy, ylim: [0.5, 1]}'
  basinlab figures ours=c4869f3d theirs=@paper.zip"""


def _loaded(words: list[str], store: str | None) -> "Results":
    from basinlab.figures.kit.joining import joined

    labels, sweeps = [], []
    for word in words or [""]:
        if not (found := re.fullmatch(r"(?:(.+?)=)??([^=@]*)(?:@(.+))?", word, re.DOTALL)):
            raise InputError(f"a sweep is given as [LABEL=]ID[@STORE], not as {word!r}")
        labels.append(found[1])
        sweeps.append(basinlab.load(found[2] or None, found[3] or store))
    if not any(labels):
        return joined(sweeps if len(sweeps) > 1 else sweeps[0])
    if not all(labels) or len(set(labels)) < len(labels):
        raise InputError("give each sweep a label of its own, as in SGD=c4869f3d Adam=7c697c27, or give none")
    return joined(dict(zip(labels, sweeps, strict=True)))


def figures(args: Namespace) -> None:
    """draw one or more sweeps as PDF, SVG and PNG, with the plotted values and a sweep's report"""
    if args.list:
        from basinlab.figures.catalogue import catalogue

        print(*catalogue().values(), sep="\n")
        return
    from basinlab.runner.publishing import write_figures

    sweep = _loaded(args.sweeps, args.store)
    out = args.out or Path(f"sweep-{sweep.id if len(args.sweeps) > 1 else sweep.id[:8]}")
    look = {name: value for name in _LOOK if (value := getattr(args, name))}
    paths, faults = write_figures(sweep, out, args.draw, look)
    for path in paths:
        print(path)
    if faults:
        reasons = "; ".join(f"{name} was not drawn: {why}" for name, why in faults.items())
        raise InputError(reasons if paths else f"{reasons}. Nothing was written")


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(figures, stored=False)
    parser.epilog = EPILOG
    parser.add_argument(
        "sweeps",
        nargs="*",
        metavar="[LABEL=]SWEEP[@STORE]",
        help="a sweep's id, or its first characters (default: the latest). Several are drawn together",
    )
    parser.add_argument("--store", help=STORE_HELP)
    parser.add_argument("--out", type=Path, help="a folder (default: sweep-ID)")
    parser.add_argument(
        "--draw",
        action="append",
        default=[],
        metavar="FIGURE",
        help="a figure, such as curves or 'curves: {metric: accuracy}'; may be repeated (default: the "
        "sweep's own figures)",
    )
    for name, text in _LOOK.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=text)
    parser.add_argument("--list", action="store_true", help="list the figures and their options")
