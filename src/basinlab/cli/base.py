"""The arguments that subcommands share."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from basinlab.measurements.kit.results import Results

STORE_HELP = "a folder, a tracking URI or a bundle (default: MLFLOW_TRACKING_URI, or results)"


def write_out(tables: Mapping[str, "pd.DataFrame"], args: Namespace, sweep: "Results | None" = None) -> None:
    """Writes the tables if --out was given, in place of the files of any sweep other than `sweep`."""
    from basinlab.store.export import write_tables

    if args.out:
        print(*write_tables(tables, args.out, args.format, sweep), sep="\n")


def out_folder(args: Namespace, sweep: "Results") -> Path:
    """Returns the folder that --out names, or else sweep-ID."""
    return args.out or Path(f"sweep-{sweep.id[:8]}")


def add_member_arguments(parser: ArgumentParser) -> None:
    """Adds --cell and --member, which choose one training run."""
    parser.add_argument("--cell", type=int, default=0, help="the cell's number (default: 0)")
    parser.add_argument("--member", type=int, default=0, help="the member's number in that cell (default: 0)")


class Commands:
    """The subcommands of `basinlab`."""

    def __init__(self, top: ArgumentParser) -> None:
        self._commands = top.add_subparsers(metavar="COMMAND", required=True)
        self.parsers = self._commands.choices

    def add(
        self, action: Callable[[Namespace], None], stored: bool = True, tables: bool = False
    ) -> ArgumentParser:
        """Adds a subcommand, and returns its parser.

        Args:
            action: The function that runs it, whose name and docstring become its name and help.
            stored: Whether it works on a stored sweep, and so takes SWEEP and --store.
            tables: Whether it writes tables, and so takes --out and --format.
        """
        text = action.__doc__
        parser = self._commands.add_parser(
            action.__name__, help=text, description=text, formatter_class=RawDescriptionHelpFormatter
        )
        parser.set_defaults(action=action)
        if stored:
            parser.add_argument(
                "sweep",
                nargs="?",
                metavar="SWEEP",
                help="a sweep's id, or its first characters (default: the latest)",
            )
            parser.add_argument("--store", help=STORE_HELP)
        if tables:
            parser.add_argument("--out", type=Path, help="a folder for the tables")
            parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
        return parser
