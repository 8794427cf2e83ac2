"""Ctrl-C ends the real command within five seconds and a second one at once, with no traceback."""

import gc
import signal
import subprocess
import sys
import time

import pytest

from basinlab.runner.signals import GRACE_SECONDS, STOPPED, unswallowed_interrupts

# Each stands in for `basinlab run`, and prints a line when it is ready for the signal.
STUCK = "print(flush=True); hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"  # minutes inside one C call
DISGUISED = """
try:
    print(flush=True); time.sleep(60)
except KeyboardInterrupt:
    raise ImportError("initialization failed")
"""
IMPORTING = """
sys.addaudithook(lambda event, args: event == "import" and args[0] == "jax._src.core" and print(flush=True))
import basinlab.runner.sweeping; time.sleep(60)
"""


def interrupted(work, presses=1):
    """The seconds from the last Ctrl-C to the end of a command that does `work`."""
    script = f"""
import hashlib, sys, time, basinlab.cli
basinlab.run = lambda *args, **options: exec({work!r})
basinlab.cli.command()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, "run"], **pipes) as process:
        try:
            process.stdout.readline()
            for _ in range(presses):
                time.sleep(0.1)
                process.send_signal(signal.SIGINT)
            began, (_, errors) = time.monotonic(), process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, errors) == (130, STOPPED + "\n")
    return time.monotonic() - began


def test_a_call_that_cannot_be_interrupted_gets_a_few_seconds_and_none_after_a_second_press():
    assert interrupted(STUCK, presses=2) < GRACE_SECONDS - 0.5 < interrupted(STUCK)


@pytest.mark.parametrize("work", [IMPORTING, DISGUISED])
def test_an_interrupted_import_gives_no_traceback(work):
    interrupted(work)


def test_an_interrupt_inside_a_garbage_collection_callback_is_not_lost():
    def callback(phase, info):
        gc.callbacks.remove(callback)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), unswallowed_interrupts():
        gc.callbacks.append(callback)
        gc.collect(0)
        for _ in range(1000):
            time.sleep(0.01)
