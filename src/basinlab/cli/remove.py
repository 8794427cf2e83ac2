"""The command that frees disk."""

from argparse import Namespace
from typing import TYPE_CHECKING

from basinlab.cli.base import Commands
from basinlab.errors import BasinlabError, InputError

if TYPE_CHECKING:
    from basinlab.store.removal import Removal


def _show(removal: "Removal") -> None:
    from rich.filesize import decimal

    from basinlab.data.description import counted

    for run in removal.sweeps:
        print(f"Sweep {run.info.run_id[:8]} of the study {run.data.tags['basinlab.study']!r}")
        print(f"  {run.data.tags['basinlab.command']}")
    counts = {
        "sweep": len(removal.sweeps),
        "cell": len(removal.cells),
        "data set": len(removal.data),
        "stored measurement": sum(map(len, removal.analyses.values())),
        "checkpoint": len(removal.checkpoints),
    }
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    print(f"To remove for good: {', '.join(parts)} ({decimal(removal.size)}).")
    if removal.kept:
        print(f"Kept for other sweeps: {counted(len(removal.kept), 'cell')}.")
    for sweep in removal.followers:
        print(f"Sweep {sweep[:8]} keeps its results, but its command needs the minima that are removed.")


def _confirmed() -> bool:
    try:
        return input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False


def rm(args: Namespace) -> None:
    """remove sweeps, with the cells and the data that no other sweep uses"""
    from basinlab.store.bundles import open_store
    from basinlab.store.records import find_sweep
    from basinlab.store.removal import plan_removal

    if not (args.sweeps or args.unlisted) or "" in args.sweeps:
        raise InputError("name the sweeps to remove, which `basinlab ls` lists, or give --unlisted")
    store = open_store(args.store)
    sweeps = {find_sweep(store, each) for each in args.sweeps}
    removal = plan_removal(store, sweeps, args.unlisted)
    if not removal.ids:
        return print("There is nothing to remove.")
    _show(removal)
    if not args.yes:
        if not _confirmed():
            raise BasinlabError("nothing is removed. To remove without being asked, give --yes")
        if plan_removal(store := open_store(args.store), sweeps, args.unlisted).ids != removal.ids:
            raise BasinlabError("nothing is removed, because the store changed in the meantime. Try again")
    denied = removal.carry_out(store)
    print(f"Removed, except for {denied:,} of the runs, which you may not delete." if denied else "Removed.")


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommand."""
    parser = commands.add(rm, stored=False)
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help="a sweep's id, or its first characters")
    parser.add_argument(
        "--store", help="a folder or a tracking URI (default: MLFLOW_TRACKING_URI, or results)"
    )
    parser.add_argument(
        "--unlisted",
        action="store_true",
        help="also remove the cells and data that no sweep lists, and all checkpoints",
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
