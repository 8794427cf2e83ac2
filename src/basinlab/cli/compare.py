"""The command that compares two cells."""

from argparse import Namespace

import basinlab
from basinlab.cli.base import Commands


def compare(args: Namespace) -> None:
    """compare two cells of a sweep on the same starts"""
    from basinlab.store.export import write_tables
    from basinlab.sweep.showing.comparison import show_paired
    from basinlab.sweep.showing.terminal import Terminal

    sweep = basinlab.load(args.sweep, args.store)
    paired = sweep.compare(*args.cells)
    show_paired(Terminal(), sweep, args.cells, paired)
    if args.out:
        tables = {"differences": paired.differences.reset_index(), "transitions": paired.transitions}
        tables["settings"] = sweep.settings(args.cells)
        print(*write_tables(tables, args.out, args.format), sep="\n")


def add_commands(commands: Commands) -> None:
    commands.add(compare, tables=True).add_argument(
        "--cells", type=int, nargs=2, default=[0, 1], metavar=("A", "B"), help="gives B − A (default: 0 1)"
    )
