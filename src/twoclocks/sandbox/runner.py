"""The one way that twoclocks runs code which a model wrote."""

import asyncio
import contextlib
import os
import shutil
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.home import home
from twoclocks.sandbox import bubblewrap, tools
from twoclocks.sandbox.process import SUPERVISOR, CannotStart, CodeLimits, CodeResult, supervise
from twoclocks.sandbox.user import sandbox_user
from twoclocks.text import excerpt

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
_INHERITED = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "CI", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT"),
)
# A run waits its turn here, so its time limit never pays for more runs than there are cores.
_turns = ThreadPoolExecutor(CORES, thread_name_prefix="guarded")


class Runner:
    """The guarded runner. Making one proves that it can start Python, or raises `BadInput`.

    `prefixes` are installations that the code needs besides this Python, and `readable` any other paths.
    `hidden` folders stay out of sight even if they lie within those. Without `allow_unsandboxed`, code
    never runs with the user's own access to files.
    """

    def __init__(
        self,
        run_as: str | None = None,
        *,
        prefixes: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        allow_unsandboxed: bool = False,
    ) -> None:
        self.user = sandbox_user(run_as)
        self._mirror: tools.Mirror | None = None
        prefixes = [Path(sys.prefix), *prefixes]
        self._mounts = bubblewrap.view(
            [SUPERVISOR, *tools.visible(prefixes), *readable], [Path.home(), home(), *hidden]
        )
        self._why_no_bubblewrap = self._try_bubblewrap()
        if self._bwrap is None:
            if self.user.dropped:
                self._mirror = self._mirrored(prefixes, readable)
            elif not (allow_unsandboxed or os.environ.get("TWOCLOCKS_BUBBLEWRAP") == "off"):
                raise BadInput(
                    f"Without bubblewrap ({self._why_no_bubblewrap}), a model's code could read and change all "
                    "your files. Install it (`apt install bubblewrap`), or run twoclocks as root in a container. "
                    "To accept the risk, give --allow-unsandboxed, or `allow_unsandboxed: true` in the "
                    "scorer or the patch job."
                )
            self._try_python()

    @property
    def protection(self) -> str:
        """What a run is, and is not, kept from."""
        who = f"as {self.user.name}"
        if self._bwrap:
            return f"{who}, in bubblewrap: no network, and no view of home folders or twoclocks's data"
        files = "read what that user can" if self.user.dropped else "read and change your files"
        return f"{who}, without bubblewrap ({self._why_no_bubblewrap}): free to use the network and {files}"

    def translate(self, text: str) -> str:
        """The text, with paths to tools as the code will find them."""
        return self._mirror.translate(text) if self._mirror else text

    async def run(
        self,
        argv: Sequence[str],
        folder: Path,
        limits: CodeLimits,
        *,
        env: Mapping[str, str] | None = None,
        umask: int | None = None,
    ) -> CodeResult:
        """Run `argv`, which starts with a full path, in `folder`, which lies in a `user.scratch()`."""
        stop = threading.Event()
        running = _turns.submit(self._run, argv, folder, limits, env or {}, umask, stop)
        try:
            return await asyncio.shield(waiting := asyncio.wrap_future(running))
        except asyncio.CancelledError:
            stop.set()
            running.cancel()
            await asyncio.wait([waiting])  # The caller is about to delete the folder.
            raise

    def _run(
        self,
        argv: Sequence[str],
        folder: Path,
        limits: CodeLimits,
        env: Mapping[str, str],
        umask: int | None,
        stop: threading.Event,
    ) -> CodeResult:
        with self.user.scratch() as private:
            own_home, temporary = private / "home", private / "tmp"
            for each in (own_home, temporary):
                each.mkdir()
            temporary.chmod(0o1777)
            self._link_tools(own_home)
            self.user.give(own_home)
            self.user.give(folder)
            places = {"HOME": str(own_home), "TMPDIR": "/tmp" if self._bwrap else str(temporary)}
            job = {
                "argv": [self.translate(word) for word in argv],
                "folder": str(folder),
                "env": {**self._environment(), **places, **env},
                "ids": (self.user.uid, self.user.gid) if self.user.dropped else None,
                "umask": umask,
            }
            wrapper = (
                bubblewrap.command(self._bwrap, self._mounts, temporary, [folder, own_home])
                if self._bwrap
                else []
            )
            return supervise(wrapper, job, limits, stop)

    def _mirrored(self, prefixes: Sequence[Path], readable: Sequence[Path]) -> tools.Mirror:
        """A mirror of the tools that lasts as long as this runner."""
        kept = contextlib.ExitStack()
        weakref.finalize(self, kept.close)
        place = tools.mirror_place(self.user)
        try:
            return tools.Mirror(kept.enter_context(self.user.scratch(place)), self.user, prefixes, readable)
        except OSError as error:
            kept.close()
            raise BadInput(
                f"The guarded runner cannot copy Python to {place} for {self.user.name}: {excerpt(str(error))}. "
                "Install bubblewrap, or set TMPDIR to a folder with more room."
            ) from None

    def _link_tools(self, own_home: Path) -> None:
        """Version managers look for their toolchains under HOME."""
        for name in (*tools.HOME_TOOLS, ".local/lib"):
            if os.path.isdir(Path.home() / name):
                (own_home / name).parent.mkdir(parents=True, exist_ok=True)
                (own_home / name).symlink_to(Path.home() / name)

    def _environment(self) -> dict[str, str]:
        env = {name: self.translate(os.environ[name]) for name in _INHERITED if name in os.environ}
        folders = [self.translate(str(folder)) for folder in tools.search_path()]
        if self._mirror:
            # A version manager's shims that are out of reach give their place to the Python in use.
            own = self.translate(os.path.dirname(sys.executable))
            folders = [folder if self.user.reaches(Path(folder)) else own for folder in folders]
        env["PATH"] = os.pathsep.join(dict.fromkeys(folders))
        if self._mirror and (libraries := self._mirror.libraries()):
            env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [*libraries, env.get("LD_LIBRARY_PATH")]))
        return {"LANG": "C.UTF-8", **env, "USER": self.user.name, "LOGNAME": self.user.name, "NO_COLOR": "1"}

    def _try_bubblewrap(self) -> str | None:
        """Use bubblewrap if it works here. Gives the reason if it does not."""
        setting = os.environ.get("TWOCLOCKS_BUBBLEWRAP") or "auto"
        if setting not in ("auto", "required", "off"):
            raise BadInput(f"TWOCLOCKS_BUBBLEWRAP is auto, required or off, not {excerpt(setting, 40)!r}.")
        self._bwrap = None if setting == "off" else shutil.which("bwrap")
        why = "switched off" if setting == "off" else "not installed"
        if self._bwrap:
            try:
                self._try_python()
                return None
            except CannotStart as error:
                self._bwrap, why = None, error.why
        if setting == "required":
            raise BadInput(f"TWOCLOCKS_BUBBLEWRAP=required, but bubblewrap cannot be used: {why}.")
        return why

    def _try_python(self) -> None:
        with self.user.scratch() as scratch:
            (folder := scratch / "trial").mkdir()
            argv = [sys.executable, "-I", "-c", "import math, traceback; open('written', 'w')"]
            try:
                outcome = self._run(argv, folder, CodeLimits(seconds=60), {}, None, threading.Event())
                why = None if outcome.passed else excerpt(outcome.output[-300:]) or outcome.ending
            except CannotStart as error:
                if not error.supervised:
                    raise
                why = error.why
        if why:
            raise BadInput(
                f"The guarded runner cannot start {sys.executable} as {self.user.name}: {why}. "
                "Install Python with files that this user may read, or run twoclocks as an ordinary user."
            )
