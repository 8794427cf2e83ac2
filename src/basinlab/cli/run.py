"""`basinlab run`, with Hydra's flags."""

from argparse import Namespace

import basinlab
from basinlab.cli.base import Commands

EPILOG = """\
groups:  data model loss optimizer order init executor experiment
keys:    basinlab run --cfg job

examples:
  basinlab run experiment=iris_minima
  basinlab run -m data=iris 'model.hidden=[2],[8,4]' optimizer.lr=0.03,0.3
  basinlab run --dry-run 'optimizer.lr=geomspace(0.01,10,7)'
  basinlab run data=file data.path=wine.csv data.target=quality data.task=regression"""


def _print_config(args: Namespace) -> None:
    """Prints the config, which for a grid is that of its first cell."""
    from basinlab.config.compose import Composer, faults
    from basinlab.config.grid import grid

    with faults():
        request = next(Composer(args.config_dir, args.config_name).requests(args.overrides))
        lines, hydra = next(grid(request.lines, request.sweep.together))[0], request.composer.hydra
        if args.cfg:
            hydra.show_cfg(args.config_name, lines, args.cfg, args.package, args.resolve)
        else:
            hydra.show_info(args.info, args.config_name, lines)


def run(args: Namespace) -> None:
    """train and store a sweep: for each configuration (a cell), many training runs (its members)"""
    where = {"config_dir": args.config_dir, "config_name": args.config_name}
    if args.cfg or args.info:
        _print_config(args)
    elif args.dry_run:
        from basinlab.report.terminal import Terminal
        from basinlab.runner.sweeping import dry_run

        Terminal().dry_run(dry_run(args.overrides, **where))
    else:
        basinlab.run(args.overrides, quiet=args.quiet, **where)


def add_commands(commands: Commands) -> None:
    """Registers this module's subcommands."""
    parser = commands.add(run, stored=False)
    parser.epilog = EPILOG
    add = parser.add_argument
    add("overrides", nargs="*", metavar="OVERRIDE", help="key=value in Hydra's grammar; key=a,b sweeps")
    add("-m", "--multirun", action="store_true", help="as in Hydra; here it is always on")
    add("-n", "--dry-run", action="store_true", help="check and list the cells, and train nothing")
    add("-q", "--quiet", action="store_true", help="print errors only")
    add("-cd", "--config-dir", help="a folder with group and experiment files of your own")
    add("-cn", "--config-name", default="config", help="the primary config")
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config, and train nothing")
    add("-p", "--package", help="with --cfg: print this part")
    add("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    add("-i", "--info", nargs="?", const="all", choices=topics, help="print how Hydra composes")
