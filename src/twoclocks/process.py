"""Naming a process, so that another on the same machine can tell whether it has ended."""

import os
import socket
from pathlib import Path
from typing import TypedDict

import psutil

from twoclocks.keys import digest
from twoclocks.machine import text_or_nothing


class Process(TypedDict):
    """`machine` is a digest. Two processes have the same only if a `pid` means the same to both."""

    machine: str
    pid: int


def this_process() -> Process:
    boot = text_or_nothing(Path("/proc/sys/kernel/random/boot_id"))
    container = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    return Process(machine=digest(socket.gethostname(), boot, container)[:16], pid=os.getpid())


def is_alive(process: Process | None) -> bool | None:
    """None if that cannot be seen from here."""
    if process is None or process["machine"] != this_process()["machine"]:
        return None
    try:
        return bool(psutil.Process(process["pid"]).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
