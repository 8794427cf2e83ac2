"""The `basinlab` command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import basinlab
from basinlab.errors import BasinlabError, InputError

Arguments = argparse.Namespace

RUN_HELP = """\
groups:  data model loss optimizer order init executor experiment
keys:    basinlab run --cfg job

examples:
  basinlab run experiment=iris_sweep
  basinlab run -m data=iris 'model.hidden=[2],[8,4]' optimizer.lr=0.03,0.3
  basinlab run data=file data.path=wine.csv data.target=quality data.task=regression"""


def _run(args: Arguments) -> None:
    if not (args.cfg or args.info):
        basinlab.run(
            args.overrides, config_dir=args.config_dir, config_name=args.config_name, quiet=args.quiet
        )
        return
    from basinlab.sweep.compose import Composer

    composer = Composer(args.config_dir, args.config_name)
    with composer.faults():
        if args.cfg:
            composer.hydra.show_cfg(args.config_name, args.overrides, args.cfg, args.package, args.resolve)
        else:
            composer.hydra.show_info(args.info, args.config_name, args.overrides)


def _ls(args: Arguments) -> None:
    from basinlab.store.records import list_sweeps
    from basinlab.store.tracking import Store
    from basinlab.sweep.terminal import Terminal

    sweeps = list_sweeps(Store(args.store))
    rows = [
        [
            row.sweep[:8],
            f"{row.time.to_pydatetime().astimezone():%Y-%m-%d %H:%M}",
            row.study,
            str(row.cells),
            row.command,
        ]
        for row in sweeps.itertuples()
        if row.sweep.startswith(args.sweep or "")
    ]
    Terminal().table(list(sweeps), rows)


def _show(args: Arguments) -> None:
    from basinlab.sweep.terminal import Terminal

    sweep, terminal = basinlab.load(args.sweep, args.store), Terminal()
    for name, text in sweep.provenance.items():
        terminal.line(f"{name}: {text}")
    terminal.show(sweep, limit=None)


def _export(args: Arguments) -> None:
    from basinlab.store.export import export

    sweep = basinlab.load(args.sweep, args.store)
    print(*export(sweep.tables(), args.out or Path(f"sweep-{sweep.id[:8]}"), args.format), sep="\n")


def _replay(args: Arguments) -> None:
    from basinlab.store.export import export

    sweep = basinlab.load(args.sweep, args.store)
    path = sweep.replay(args.cell, args.member, args.every, args.until)
    out = args.out or Path(f"sweep-{sweep.id[:8]}")
    name = f"replay-{args.cell}-{args.member}"
    if out.suffix in (".csv", ".parquet"):
        out, name, args.format = out.parent, out.stem, out.suffix[1:]
    (file,) = export({name: path.table()}, out, args.format)
    print(f"The replay ends on the stored weights. {len(path.weights):,} rows are in {file}")


def _ui(args: Arguments) -> None:
    import webbrowser

    from basinlab.store.ui import serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server goes when this does
    with serving(basinlab.load(args.sweep, args.store), args.port) as (address, server):
        print(address + ("\nCtrl-C stops the server." if server else ""), flush=True)
        if args.browser and sys.stdout.isatty():
            webbrowser.open(address)
        if server:
            server.wait()


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser("basinlab", description=basinlab.__doc__)
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def command(action: Callable[[Arguments], None], text: str) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")
        parser = commands.add_parser(
            name, help=text, description=text, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.set_defaults(action=action)
        if action is not _run:
            parser.add_argument(
                "sweep", nargs="?", metavar="SWEEP", help="its id, or the beginning (default: the latest)"
            )
            parser.add_argument(
                "--store", help="a folder or a tracking URI (default: MLFLOW_TRACKING_URI, or results)"
            )
        if action in (_export, _replay):
            parser.add_argument("--out", type=Path, help="a folder (default: sweep-ID)")
            parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
        return parser

    run = command(_run, "train a sweep, and store it")
    run.epilog = RUN_HELP
    run.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="key=value in Hydra's grammar; key=a,b sweeps"
    )
    run.add_argument("-m", "--multirun", action="store_true", help="as in Hydra; here it is always on")
    run.add_argument("-q", "--quiet", action="store_true", help="print errors only")
    run.add_argument("-cd", "--config-dir", help="a folder with group and experiment files of your own")
    run.add_argument("-cn", "--config-name", default="config", help="the primary config")
    run.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="print the config, and train nothing"
    )
    run.add_argument("-p", "--package", help="with --cfg: print this part")
    run.add_argument("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    run.add_argument("-i", "--info", nargs="?", const="all", choices=topics, help="print how Hydra composes")

    command(_ls, "list the stored sweeps")
    command(_show, "print a sweep's cells")
    command(_export, "write a sweep's tables as CSV or Parquet")

    replay = command(_replay, "train one member again, and write its every update")
    replay.add_argument("--cell", type=int, default=0)
    replay.add_argument("--member", type=int, default=0)
    replay.add_argument("--every", type=int, default=1, metavar="N", help="keep every Nth update")
    replay.add_argument("--until", type=int, metavar="N", help="keep the first N updates")

    ui = command(_ui, "open the MLflow UI on a sweep's study")
    ui.add_argument("--port", type=int, help="default: 5000, or a free one")
    ui.add_argument("--no-browser", dest="browser", action="store_false")
    return top, commands.choices


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    top, commands = _parsers()
    # Flags may stand between the overrides, which argparse allows only in a parser without subcommands.
    args = (
        commands[words[0]].parse_intermixed_args(words[1:])
        if words and words[0] in commands
        else top.parse_args(words)
    )
    try:
        args.action(args)
    except BasinlabError as error:
        print(f"basinlab: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print(
            "basinlab: stopped"
            + (". The same command goes on from what is stored." if args.action is _run else ""),
            file=sys.stderr,
        )
        return 130
    return 0
