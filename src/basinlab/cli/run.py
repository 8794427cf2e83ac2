"""`basinlab run`, with Hydra's flags."""

from argparse import Namespace

import basinlab
from basinlab.cli.base import Commands

EPILOG = """\
groups:  data model loss optimizer order init executor experiment
keys:    basinlab run --cfg job

examples:
  basinlab run experiment=iris_sweep
  basinlab run -m data=iris 'model.hidden=[2],[8,4]' optimizer.lr=0.03,0.3
  basinlab run data=file data.path=wine.csv data.target=quality data.task=regression"""


def run(args: Namespace) -> None:
    """train a sweep, and store it"""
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


def add_commands(commands: Commands) -> None:
    parser = commands.add(run, stored=False)
    parser.epilog = EPILOG
    add = parser.add_argument
    add("overrides", nargs="*", metavar="OVERRIDE", help="key=value in Hydra's grammar; key=a,b sweeps")
    add("-m", "--multirun", action="store_true", help="as in Hydra; here it is always on")
    add("-q", "--quiet", action="store_true", help="print errors only")
    add("-cd", "--config-dir", help="a folder with group and experiment files of your own")
    add("-cn", "--config-name", default="config", help="the primary config")
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config, and train nothing")
    add("-p", "--package", help="with --cfg: print this part")
    add("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    add("-i", "--info", nargs="?", const="all", choices=topics, help="print how Hydra composes")
