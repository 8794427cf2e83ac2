"""The command that draws one member of a stored sweep."""

from argparse import Namespace
from pathlib import Path

import basinlab
from basinlab.cli.base import Commands


def member(args: Namespace) -> None:
    """draw one member from the store: its learning curve, its weights and what it computes"""
    from basinlab.runner.member import write_member

    sweep = basinlab.load(args.sweep, args.store)
    folder = args.out or Path(f"sweep-{sweep.id[:8]}")
    files, captions = write_member(sweep, args.cell, args.member, args.path, folder)
    print(*captions, *files, sep="\n")


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(member)
    parser.add_argument("--cell", type=int, default=0, help="the cell's number (default: 0)")
    parser.add_argument("--member", type=int, default=0, help="the member's number in that cell (default: 0)")
    parser.add_argument(
        "--path",
        action="store_true",
        help="train this member again, importing any code of yours, to draw its weights along the way",
    )
    parser.add_argument("--out", type=Path, help="a folder (default: sweep-ID)")
