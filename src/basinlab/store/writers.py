"""Who is writing a run, so that what a killed command left can be told from what a live one is doing."""

import hashlib
import os
import platform
from functools import cache
from pathlib import Path

import psutil


@cache
def _place() -> str:
    """The same for processes that see each other's ids: on Linux, those of one boot and one container."""
    boot, namespace = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    linux = f"{boot.read_text()} {namespace.stat().st_ino}" if boot.exists() and namespace.exists() else ""
    return hashlib.sha256(f"{platform.node()} {linux}".encode()).hexdigest()[:16]


def this_process() -> str:
    """Returns a text that identifies this process, for `has_ended`."""
    return f"{_place()}-{os.getpid()}"


def has_ended(writer: str) -> bool:
    """False where that cannot be known, as for a process on another machine."""
    place, _, pid = writer.partition("-")
    try:
        return place == _place() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
