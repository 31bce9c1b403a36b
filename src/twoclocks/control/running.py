"""Finding a control plane: this home's running `twoclocks up`, or one at a URL. Neither imports Prefect."""

import contextlib
import fcntl
import json
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from twoclocks.control.environment import Address
from twoclocks.errors import BadInput
from twoclocks.home import home, up_record


@dataclass(frozen=True)
class Up:
    """A running `twoclocks up`. `ledger` is the address that commands on this machine use."""

    url: str
    ledger: str

    @property
    def address(self) -> Address:
        return Address(f"{self.url}/api", own_secret())


def secret_file() -> Path:
    return home() / "secret"


def own_secret() -> str:
    """Prefect's `user:password`, made on first use."""
    path = secret_file()
    if not path.exists() or not path.read_text().strip():
        path.touch(mode=0o600)
        path.write_text(f"twoclocks:{secrets.token_hex(24)}\n")
    path.chmod(0o600)
    return path.read_text().strip()


def running_up() -> Up | None:
    return Up(**record) if (record := up_record()) else None


@contextlib.contextmanager
def only_up() -> Iterator[Callable[[Up], None]]:
    """Be this home's one `up`. Gives the function by which it announces that it is ready."""
    home().mkdir(parents=True, exist_ok=True)
    with (home() / "up.json").open("a") as record:
        for patience in reversed(range(10)):  # A command that looks for `up` holds the lock for an instant.
            try:
                fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not patience:
                    raise BadInput("Another `twoclocks up` is starting or stopping. Try again.") from None
                time.sleep(0.05)
        record.truncate(0)
        yield lambda up: print(json.dumps(asdict(up)), file=record, flush=True)


def control_plane(url: str | None) -> Address | None:
    """The `up` at `url`, else this home's. None stands for the server at PREFECT_API_URL."""
    if url is None:
        if os.environ.get("PREFECT_API_URL"):
            return None
        if up := running_up():
            return up.address
        raise BadInput(
            "No control plane is running. Start `twoclocks up`, give the URL of one, or set PREFECT_API_URL."
        )
    from twoclocks.ledger.http import HttpStore, find_secret

    if not url.startswith(("http://", "https://")):
        raise BadInput("Write the control plane's URL in full, such as http://127.0.0.1:4200.")
    url = re.sub(r"(?<!/)/v2(/.*)?$", "", url).rstrip("/")  # As a browser shows any page of the UI.
    secret = find_secret(url)
    store = HttpStore(url, secret)
    store.list("control")  # Refuses a wrong address or secret now, with the remedy.
    return Address(f"{store.address}/api", secret)


def plane_and_ledger(ledger: str | None) -> tuple[Address | None, str | None]:
    """What `--ledger` means to a command for the workers: a URL names an `up`, and with it that one's ledger."""
    ledger = ledger or os.environ.get("TWOCLOCKS_LEDGER")
    if ledger and ledger.startswith(("http://", "https://")) and not os.environ.get("PREFECT_API_URL"):
        return control_plane(ledger), None
    return control_plane(None), ledger
