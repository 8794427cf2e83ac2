"""The `basinlab` command. A module here adds its subcommands with `add_commands`.

Each imports what it needs when it runs, so that --help answers at once.
"""

import argparse
import gc
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import basinlab
from basinlab.cli.base import Commands
from basinlab.errors import BasinlabError, InputError
from basinlab.runner.signals import INTERRUPTED, STOPPED, Watchdog, unswallowed_interrupts


def _run(argv: Sequence[str] | None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    top = argparse.ArgumentParser("basinlab", description=basinlab.__doc__)
    commands = Commands(top)
    for name in sorted(
        (found.name for found in pkgutil.iter_modules(__path__)), key=lambda name: name != "run"
    ):
        if name != "base":
            import_module(f"{__name__}.{name}").add_commands(commands)
    # Flags may stand between the overrides, which argparse allows only in a parser without subcommands.
    parser = commands.parsers.get(words[0]) if words else None
    args = parser.parse_intermixed_args(words[1:]) if parser else top.parse_args(words)
    try:
        args.action(args)
    except BasinlabError as error:
        print(f"basinlab: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, by default that of `sys.argv`, and returns its exit status."""
    try:
        return _run(argv)
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        return INTERRUPTED


def command() -> None:
    """`main` as a process of its own, whose garbage collector and signals are basinlab's to set."""
    # The libraries' objects last for good. Searching them for cycles took a third of a short run.
    gc.set_threshold(100_000)
    watchdog = Watchdog()
    try:
        with unswallowed_interrupts():
            status = _run(None)
        signal.signal(signal.SIGINT, lambda *_: None)  # the watchdog still hears it while Python shuts down
    except BaseException as error:
        signal.signal(signal.SIGINT, lambda *_: None)
        # A library that is interrupted while it is imported can raise any error.
        if not (isinstance(error, KeyboardInterrupt) or watchdog.pressed):
            raise
        watchdog.say_stopped()
        status = INTERRUPTED
    gc.freeze()
    sys.exit(status)
