"""The command that draws a stored sweep."""

from argparse import Namespace
from pathlib import Path

import basinlab
from basinlab.cli.base import Commands
from basinlab.errors import InputError


def figures(args: Namespace) -> None:
    """draw a sweep's figures as PDF, SVG and PNG, with their plotted values and a report"""
    if args.list:
        from basinlab.figures.catalogue import catalogue

        print(*catalogue().values(), sep="\n")
        return
    from basinlab.runner.publishing import write_figures

    sweep = basinlab.load(args.sweep, args.store)
    paths, faults = write_figures(sweep, args.out or Path(f"sweep-{sweep.id[:8]}"), args.draw)
    for path in paths:
        print(path)
    if faults:
        reasons = "; ".join(f"{name} was not drawn: {why}" for name, why in faults.items())
        raise InputError(reasons if paths else f"{reasons}. Nothing was written")


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(figures)
    parser.add_argument("--out", type=Path, help="a folder (default: sweep-ID)")
    parser.add_argument(
        "--draw",
        action="append",
        default=[],
        metavar="FIGURE",
        help="a figure, such as curves or 'curves: {metric: accuracy}'; may be repeated (default: the "
        "sweep's own figures)",
    )
    parser.add_argument("--list", action="store_true", help="list the figures and their options")
