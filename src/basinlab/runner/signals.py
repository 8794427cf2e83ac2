"""Makes Ctrl-C end the work soon and for certain, and where it can at a moment when nothing is half done."""

import _thread
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

GRACE_SECONDS = 4  # after Ctrl-C, for the command to save its work and end by itself
INTERRUPTED = 130  # the exit status
STOPPED = "basinlab: stopped. What is stored is kept."
SHOW_CURSOR = "\x1b[?25h"  # which a progress bar hides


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
            if callable(handler := usual[signal.Signals(caught[0])]):
                handler(caught[0], None)  # sending the signal again would look like a second Ctrl-C
            else:
                signal.raise_signal(caught[0])
            raise KeyboardInterrupt  # the program's own handler has returned, but the work was cut short


@contextmanager
def unswallowed_interrupts() -> Iterator[None]:
    """Raises a KeyboardInterrupt again if Python had to drop it.

    That happens when Ctrl-C arrives inside a finalizer, or inside JAX's garbage collection callback.
    """
    usual = sys.unraisablehook

    def hook(dropped: Any) -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            threading.Timer(0.01, _thread.interrupt_main).start()  # once the callback is over
        else:
            usual(dropped)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual


class Watchdog:
    """Ends this process `GRACE_SECONDS` after a Ctrl-C, or at once after a second one.

    Python handles a signal only between the main thread's instructions, and one compiled call can take
    minutes. So a thread of its own listens for the signal. The store is safe against such a sudden end.

    Attributes:
        pressed: Whether Ctrl-C has been pressed.
    """

    def __init__(self) -> None:
        self.pressed, self._said = False, threading.Lock()
        self._signals, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno())
        threading.Thread(target=self._watch, name="basinlab-watchdog", daemon=True).start()

    def say_stopped(self) -> None:
        """Tells the user that the command has stopped, unless that has been said."""
        if self._said.acquire(blocking=False):
            os.write(2, f"{SHOW_CURSOR * os.isatty(2)}{STOPPED}\n".encode())

    def _watch(self) -> None:
        while self._signals.recv(1)[0] != signal.SIGINT:
            pass
        self.pressed = True
        select.select([self._signals], [], [], GRACE_SECONDS)
        try:
            self.say_stopped()
        finally:
            os._exit(INTERRUPTED)
