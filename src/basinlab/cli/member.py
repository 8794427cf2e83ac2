"""The command that draws one member of a stored sweep."""

from argparse import Namespace
from pathlib import Path

import basinlab
from basinlab.cli.base import Commands, add_member_arguments, out_folder


def member(args: Namespace) -> None:
    """draw one member from the store: its learning curve, its weights and what it computes"""
    from basinlab.runner.member import write_member

    sweep = basinlab.load(args.sweep, args.store)
    files, captions = write_member(sweep, args.cell, args.member, args.path, out_folder(args, sweep))
    print(*captions, *files, sep="\n")


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(member)
    add_member_arguments(parser)
    parser.add_argument(
        "--path",
        action="store_true",
        help="train this member again, importing any code of yours, to draw its weights along the way",
    )
    parser.add_argument("--out", type=Path, help="a folder (default: sweep-ID)")
