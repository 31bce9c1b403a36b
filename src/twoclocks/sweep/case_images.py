"""The cases' images in the ledger, where a worker finds them."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.images import CaseImage, Picture
from twoclocks.errors import BadInput, EditedMeanwhile
from twoclocks.images import ImageHeader
from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.log import Log

_AT_ONCE = 8


async def store_images(log: Log[Any], cases: Iterable[Case]) -> None:
    """Store each image that the sweep does not hold yet. Do so before its case is scheduled."""
    images = {one.hash: one for case in cases for one in case.images if isinstance(one, CaseImage)}
    if not images:
        return
    blobs = Blobs(log.files)
    missing = [images[name] for name in images.keys() - await log.io(blobs.hashes)]

    def store(image: CaseImage) -> None:
        blobs.put(image.read())

    try:
        for start in range(0, len(missing), _AT_ONCE):
            await asyncio.gather(*(log.io(store, image) for image in missing[start : start + _AT_ONCE]))
    except EditedMeanwhile as why:
        raise BadInput(why.message) from None


def images_column(pictures: Sequence[Picture]) -> str | None:
    listed = [one if isinstance(one, str) else {"blob": one.hash, **asdict(one.header)} for one in pictures]
    return json.dumps(listed) if listed else None


def stored_images(column: str | None, blobs: Blobs) -> tuple[Picture, ...]:
    """What `images_column` was given."""

    def image(blob: str, **header: Any) -> CaseImage:
        return CaseImage(blob, ImageHeader(**header), partial(blobs.get, blob))

    return tuple(one if isinstance(one, str) else image(**one) for one in json.loads(column or "[]"))
