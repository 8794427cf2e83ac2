"""The commands that compute more from a stored sweep."""

from argparse import Namespace

import basinlab
from basinlab.cli.base import Commands, add_member_arguments, out_folder, write_out


def replay(args: Namespace) -> None:
    """train one member again, and write its weights after every update"""
    from basinlab.store.export import write_table_as, write_tables

    sweep = basinlab.load(args.sweep, args.store)
    path = sweep.replay(args.cell, args.member, args.every, args.until)
    out = out_folder(args, sweep)
    if out.suffix in (".csv", ".parquet"):
        file = write_table_as(path.table(), out)
    else:
        (file,) = write_tables({f"replay-{args.cell}-{args.member}": path.table()}, out, args.format, sweep)
    print(f"The replay ends on the stored weights. Its {len(path.weights):,} rows are in {file}")


def census(args: Namespace) -> None:
    """follow the gradient flow from a sweep's trained members, and count the minima that they reach"""
    sweep = basinlab.load(args.sweep, args.store).census(args.sample)
    write_out({"minima": sweep.minima}, args, sweep)


def saddles(args: Namespace) -> None:
    """search a sweep's landscapes for the saddles between their minima"""
    sweep = basinlab.load(args.sweep, args.store).saddles(args.steps)
    write_out({name: sweep.table(name) for name in ("saddles", "barriers")}, args, sweep)


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(replay, tables=True)
    add_member_arguments(parser)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="keep every Nth update")
    parser.add_argument("--until", type=int, metavar="N", help="keep the first N updates")
    parser = commands.add(census, tables=True)
    parser.add_argument(
        "--sample", type=int, metavar="N", help="settle N members of each cell, drawn at random"
    )
    parser = commands.add(saddles, tables=True)
    parser.add_argument("--steps", type=int, metavar="N", help="take at most N steps on each landscape")
