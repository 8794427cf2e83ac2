"""Defers Ctrl-C and SIGTERM to a moment at which nothing is half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Stop:
    """Whether a stop has been asked for. It is not an Event, because a signal handler must take no lock."""

    asked: bool = False


@contextmanager
def deferred_signals() -> Iterator[Stop]:
    """The first signal only asks to stop, and has its usual effect on the way out. A second has it at once.

    KeyboardInterrupt could otherwise land between a run's creation and its end, or be swallowed in one of
    JAX's garbage collection callbacks.
    """
    stop, caught = Stop(), list[int]()
    ours = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if ours}
    usual = {number: handler for number, handler in usual.items() if handler not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        stop.asked = True
        caught.append(number)
        restore()

    for number in usual:
        signal.signal(number, note)
    try:
        yield stop
    finally:
        restore()
        if caught:
            signal.raise_signal(caught[0])
            raise KeyboardInterrupt  # the program's own handler has returned, but the work was cut short
