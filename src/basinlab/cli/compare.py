"""The command that compares two cells."""

from argparse import Namespace

import basinlab
from basinlab.cli.base import Commands, write_out


def compare(args: Namespace) -> None:
    """compare two cells of a sweep on the same initializations"""
    from basinlab.measurements.paired.summary import show_paired
    from basinlab.report.terminal import Terminal

    sweep = basinlab.load(args.sweep, args.store)
    paired = sweep.compare(*args.cells)
    show_paired(Terminal(), sweep, args.cells, paired)
    tables = {"differences": paired.differences.reset_index(), "transitions": paired.transitions}
    write_out(tables | {"settings": sweep.settings(args.cells)}, args, sweep)


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    commands.add(compare, tables=True).add_argument(
        "--cells", type=int, nargs=2, default=[0, 1], metavar=("A", "B"), help="report B − A (default: 0 1)"
    )
