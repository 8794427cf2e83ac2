"""The commands that look at a stored sweep."""

import signal
import sys
from argparse import Namespace
from pathlib import Path

import basinlab
from basinlab.cli.base import Commands, out_folder, write_out


def ls(args: Namespace) -> None:
    """list the stored sweeps"""
    from basinlab.report.terminal import Terminal
    from basinlab.store.bundles import open_store
    from basinlab.store.records import list_sweeps

    sweeps = list_sweeps(open_store(args.store))
    sweeps = sweeps[sweeps["sweep"].astype(str).str.startswith(args.sweep or "")]
    rows = [
        [sweep[:8], f"{time.to_pydatetime().astimezone():%Y-%m-%d %H:%M}", study, str(cells), command]
        for sweep, time, study, cells, command in sweeps.itertuples(index=False)
    ]
    Terminal().table(list(sweeps), rows)
    write_out({"sweeps": sweeps}, args)


def show(args: Namespace) -> None:
    """print a sweep's cells and minima"""
    from basinlab.report.summary import show_sweep
    from basinlab.report.terminal import Terminal

    sweep, terminal = basinlab.load(args.sweep, args.store), Terminal()
    for name, text in sweep.provenance.items():
        terminal.line(f"{name}: {text}")
    show_sweep(terminal, sweep, limit=None)
    write_out({"cells": sweep.cells}, args, sweep)


def export(args: Namespace) -> None:
    """write a sweep's tables as CSV or Parquet, or its summary as LaTeX, by default into sweep-ID"""
    sweep = basinlab.load(args.sweep, args.store)
    args.out = out_folder(args, sweep)
    if args.format == "latex":
        from basinlab.report.latex import write_latex

        print(*write_latex(sweep, args.out), sep="\n")
    else:
        write_out(sweep.tables(), args, sweep)


def ui(args: Namespace) -> None:
    """open the MLflow UI on a sweep's cells; SWEEP can also be a study's name, for its latest sweep"""
    import webbrowser

    from basinlab.measurements.kit.results import Results
    from basinlab.report.overview import overview
    from basinlab.store.bundles import open_store
    from basinlab.store.ui import find_sweep_or_study, serving

    store = open_store(args.store)
    sweep = Results.read(store, find_sweep_or_study(store, args.sweep))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server goes when this does
    with serving(sweep, lambda: overview(sweep, labelled=False), args.port) as (address, server):
        print(address + ("\nCtrl-C stops the server." if server else ""), flush=True)
        if args.browser and sys.stdout.isatty():
            webbrowser.open(address)
        if server:
            server.wait()


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    commands.add(ls, tables=True)
    commands.add(show, tables=True)
    parser = commands.add(export)
    parser.add_argument("--out", type=Path, help="a folder for the tables")
    parser.add_argument("--format", choices=["csv", "parquet", "latex"], default="csv")
    parser = commands.add(ui)
    parser.add_argument("--port", type=int, help="default: 5000, or a free one")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")
