"""The first process of a guarded run: `python -I -S supervisor.py REPORT_FD`. Standard library only.

It reads one job from standard input, starts it with its limits and without privileges, and waits until the
job ends or standard input closes, as it does when twoclocks dies. Then it kills whatever the job left behind.
Its report is `started`, then `refused WHY` if the job never began, then `ended EXIT_CODE`, a line each.
"""

import _thread
import ctypes
import marshal
import os
import resource
import signal
import sys

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38


def _become(job: dict) -> None:  # type: ignore[type-arg]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if job["ids"]:
        uid, gid = job["ids"]
        os.setgroups([])
        os.setgid(gid)
        os.setuid(uid)
    for name, most in job["rlimits"].items():
        kind = getattr(resource, name)
        soft, hard = (most if n == resource.RLIM_INFINITY else min(n, most) for n in resource.getrlimit(kind))
        resource.setrlimit(kind, (soft, hard))
    if job["umask"] is not None:
        os.umask(job["umask"])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.chdir(job["folder"])
    os.execve(job["argv"][0], job["argv"], job["env"])


def _kill(pid: int) -> None:
    for send in (os.killpg, os.kill):
        try:  # noqa: SIM105  Importing contextlib would slow every run.
            send(pid, signal.SIGKILL)
        except OSError:
            pass


def _kill_when_abandoned(child: int) -> None:
    os.read(0, 1)
    _kill(child)


def _orphans() -> list[int]:
    """Processes that left the job's group fall to this one when their parents die."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as file:
            return [int(pid) for pid in file.read().split()]
    except OSError:
        return []


def main(report: int) -> None:
    os.set_inheritable(report, False)
    job = marshal.load(sys.stdin.buffer)
    if sys.platform == "linux":
        for option, value in ((_PR_SET_DUMPABLE, 0), (_PR_SET_CHILD_SUBREAPER, 1), (_PR_SET_NO_NEW_PRIVS, 1)):
            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    os.write(report, b"started\n")
    if (child := os.fork()) == 0:
        try:
            os.setsid()
            _become(job)
        except (OSError, ValueError) as error:
            os.write(report, f"refused {error}\n".encode(errors="replace"))
        finally:
            os._exit(126)
    _thread.start_new_thread(_kill_when_abandoned, (child,))
    while (ended := os.wait())[0] != child:
        pass
    _kill(child)
    while orphans := _orphans():
        for pid in orphans:
            _kill(pid)
        for pid in orphans:
            os.waitpid(pid, 0)
    os.write(report, f"ended {os.waitstatus_to_exitcode(ended[1])}\n".encode())
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
