"""The ledger block: where deployed runs keep their records, editable in the UI."""

import asyncio
import contextlib
import os
from typing import Self

from prefect.blocks.core import Block
from prefect.settings import get_current_settings
from pydantic import Field, SecretStr

from twoclocks.blocks.plane import plane_of_token
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store, open_store

LEDGER_BLOCK = "ledger"
_ID_FILE = "control/id"
_S3_SETTINGS = ("endpoint", "region", "access_key_id", "secret_access_key", "session_token")


class LedgerBlock(Block):
    """Where deployed runs keep their records. They use the block named `ledger`."""

    _block_type_name = "twoclocks ledger"
    _block_type_slug = "twoclocks-ledger"

    address: str = Field(description="s3://BUCKET/PREFIX, or a folder on the control plane.")
    served: bool = Field(False, description="Workers reach it through `twoclocks up`, and need no S3 keys.")
    ledger_id: str | None = Field(None, description="Tells a folder from another with the same path.")
    endpoint: str | None = Field(None, description="The URL of an S3 service other than AWS.")
    region: str | None = None
    access_key_id: SecretStr | None = Field(
        None, description="Left empty, the worker's AWS_* variables apply."
    )
    secret_access_key: SecretStr | None = Field(
        None, description="A worker of `twoclocks up` is not told it."
    )
    session_token: SecretStr | None = None

    @classmethod
    def of(cls, store: Store, *, served: bool = False, with_service: bool = False) -> Self:
        """`with_service` takes the S3 service's address and region from this process's AWS_* variables."""
        found = {name: os.environ.get(f"AWS_{name.upper()}") for name in ("endpoint", "region")}
        found["endpoint"] = os.environ.get("AWS_ENDPOINT_URL") or found["endpoint"]
        found["region"] = found["region"] or os.environ.get("AWS_DEFAULT_REGION")
        store.create(_ID_FILE, os.urandom(16).hex().encode())
        settings = {"address": store.address, "served": served, "ledger_id": ledger_id(store)}
        return cls.model_validate(settings | (found if with_service else {}))

    @classmethod
    async def saved(cls) -> Self | None:
        if plane := plane_of_token():
            told = await asyncio.to_thread(plane.ask, "/ledger")
            return cls.model_validate(told) if told else None
        with contextlib.suppress(ValueError):
            return await cls.aload(LEDGER_BLOCK)
        return None

    def open(self) -> Store:
        if self.served:
            # The address by which this process knows the control plane, which may be a tunnel's.
            api = get_current_settings().api
            secret = api.auth_string.get_secret_value() if api.auth_string else ""
            return open_store(api.url, {"secret": secret})
        given = {name: value for name in _S3_SETTINGS if (value := getattr(self, name))}
        options = {name: v.get_secret_value() if isinstance(v, SecretStr) else v for name, v in given.items()}
        return open_store(self.address, options)


def ledger_id(store: Store) -> str | None:
    data = store.get(_ID_FILE)
    return data.decode() if data else None


async def deployed_ledger(address: str | None = None) -> Store:
    """The control plane's ledger, or the one at `address`. Never a folder that only this machine has."""
    block = await LedgerBlock.saved()
    if block and (not address or address.rstrip("/") == block.address):
        store = block.open()
    elif block and address and plane_of_token():
        if address.rstrip("/") != (store := block.open()).address:
            raise BadInput(
                f"{address} is not the control plane's ledger, which alone a worker's token opens."
            )
    elif address:
        store = open_store(address)
    else:
        raise BadInput(
            "This Prefect server has no ledger block, and a worker's own disk may vanish. "
            "`twoclocks submit SWEEP.yaml --ledger s3://BUCKET/PREFIX` saves one."
        )
    if "://" not in store.address and not (block and block.ledger_id and block.ledger_id == ledger_id(store)):
        raise BadInput(
            f"{store.address} on this machine is not the control plane's ledger, and its disk may vanish. "
            "Use the ledger of `twoclocks up`, or one on S3."
        )
    return store
