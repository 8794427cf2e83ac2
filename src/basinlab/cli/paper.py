"""The commands that pack a sweep for a paper, and that check such a bundle."""

from argparse import Namespace
from pathlib import Path

import basinlab
from basinlab.cli.base import Commands, write_out
from basinlab.errors import BasinlabError


def bundle(args: Namespace) -> None:
    """pack a sweep into one zip file, with its data, your source files, its command and its versions"""
    from rich.filesize import decimal

    sweep = basinlab.load(args.sweep, args.store)
    out = args.out or Path(f"sweep-{sweep.id[:8]}.zip")
    files = basinlab.bundle(sweep, out, args.include)
    print(f"Wrote {out} ({decimal(out.stat().st_size)}), with the data as it was trained on.")
    print(f"Your own files in it: {', '.join(files) or 'none'}.")
    print(f"Before you share it, check that it is complete: basinlab reproduce {out}")


def reproduce(args: Namespace) -> None:
    """train a bundle's sweep again, which runs its code, and report how far the results agree"""
    found = basinlab.reproduce(args.bundle, args.store)
    write_out({"agreement": found.cells, "agreement-results": found.results}, args)
    if found.verdict == "different":
        raise BasinlabError(f"the results differ from those in {args.bundle}")


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(bundle)
    parser.add_argument("--out", type=Path, help="the file (default: sweep-ID.zip)")
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="PATH",
        help="another file or folder; may be repeated",
    )
    parser = commands.add(reproduce, stored=False, tables=True)
    parser.add_argument("bundle", metavar="BUNDLE", help="the file that basinlab bundle wrote")
    parser.add_argument(
        "--store", help="where to store the new sweep (default: MLFLOW_TRACKING_URI, or results)"
    )
