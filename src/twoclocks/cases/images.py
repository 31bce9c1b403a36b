"""A case's images. Each is read once to check and hash it, and again only when it is needed."""

import asyncio
import base64
import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize

from twoclocks.cases.literals import structure
from twoclocks.errors import Deferral, EditedMeanwhile, Reason, StoreUnavailable
from twoclocks.images import ImageHeader, read_header, stand_in
from twoclocks.text import excerpt

MAX_IMAGE_BYTES = 20_000_000
_BASE64_OF_AN_IMAGE = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR")


@dataclass(frozen=True, slots=True)
class CaseImage:
    """An image, known by the hash of its content. `read` gives the content, and blocks."""

    hash: str
    header: ImageHeader
    read: Callable[[], bytes] = field(compare=False, repr=False)


Picture = CaseImage | str
"""An image, or a link to one, which the provider fetches."""


def stand_ins(pictures: Sequence[Picture]) -> list[str]:
    """Short URLs for a request that is keyed or sized, and not sent."""
    return [one if isinstance(one, str) else stand_in(one.hash, one.header) for one in pictures]


async def urls_to_send(pictures: Sequence[Picture]) -> list[str]:
    """Each image as a data URL. Raises `Deferral` if one cannot be had just now."""
    try:
        return [one if isinstance(one, str) else await asyncio.to_thread(_data_url, one) for one in pictures]
    except StoreUnavailable as error:
        raise Deferral(Reason.INTERRUPTED, f"An image could not be fetched: {error}") from None


def _data_url(image: CaseImage) -> str:
    return f"data:{image.header.media_type};base64,{base64.b64encode(image.read()).decode()}"


class ImageReader:
    """Reads the image cells of one case file. A relative path is looked for under each of `folders`.

    An image that a cell itself holds is kept in a temporary file, so that memory holds none.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._by_path: dict[Path, CaseImage] = {}
        self._by_hash: dict[str, CaseImage] = {}
        self._spool: IO[bytes] | None = None

    def read(self, cell: Any) -> tuple[Any, list[Picture]]:
        """What the case keeps in the cell's place, and the cell's images. A fault is a `ValueError`."""
        if hasattr(cell, "tolist"):
            cell = cell.tolist()
        if isinstance(cell, str):
            cell = cell.strip() if (spelled := structure(cell)) is None else spelled
        if isinstance(cell, list | tuple):
            items = list(map(self.read, cell))
            return [kept for kept, _ in items], [one for _, pictures in items for one in pictures]
        if isinstance(cell, Mapping):
            if not cell.keys() & {"bytes", "path", "url", "src"}:
                raise ValueError("an image is a path, a link, its bytes, or {bytes, path}")
            return self.read(
                next((cell[key] for key in ("bytes", "path", "url", "src") if cell.get(key)), None)
            )
        if type(cell).__name__ == "NAType" or cell is None or cell == "" or cell != cell:
            return None, []
        if isinstance(cell, str) and cell.lower().startswith(("http://", "https://")):
            return cell, [cell]
        if (data := _content(cell)) is not None:
            image = self._held(data)
            return stand_in(image.hash, image.header), [image]
        return str(cell), [self._file(str(cell))]

    def _held(self, data: bytes) -> CaseImage:
        header, name = _checked(data, "the image in this row"), hashlib.sha256(data).hexdigest()
        if name not in self._by_hash:
            if self._spool is None:
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._spool.close)
            start = self._spool.tell()
            self._spool.write(data)
            self._spool.flush()
            self._by_hash[name] = CaseImage(name, header, partial(self._read_spool, start, len(data)))
        return self._by_hash[name]

    def _read_spool(self, start: int, size: int) -> bytes:
        assert self._spool is not None
        return os.pread(self._spool.fileno(), size, start)

    def _file(self, written: str) -> CaseImage:
        path, name = self._find(written), excerpt(written, 200)
        if path not in self._by_path:
            try:
                data = _read_file(path)
            except OSError as error:
                raise ValueError(f"{name} cannot be read: {error.strerror}") from None
            header, digest = _checked(data, name), hashlib.sha256(data).hexdigest()
            self._by_path[path] = CaseImage(digest, header, partial(_read_unchanged, path, digest))
        return self._by_path[path]

    def _find(self, written: str) -> Path:
        name = os.path.expanduser(written.removeprefix("file://"))
        # A path may have been written on Windows, or on macOS, which stores an accent apart from its letter.
        slashed = name.replace("\\", "/")
        for spelling in (name, normalize("NFC", slashed), normalize("NFD", slashed)):
            places = (folder / spelling for folder in self._folders)
            found = list({place.resolve() for place in places if os.path.isfile(place)})
            if len(found) > 1:
                raise ValueError(f"the image could be {min(found)} or {max(found)}. Write its whole path")
            if found:
                return found[0]
        raise ValueError(
            f"there is no image at {excerpt(str(self._folders[0] / name), 200)}. Correct the path, "
            'or write several as ["a.png", "b.png"]'
        )


def _content(cell: Any) -> bytes | None:
    """The image that the cell itself holds: as bytes, as base64, or as one of Pillow's. None for a path."""
    if isinstance(cell, bytes | bytearray):
        return bytes(cell)
    if hasattr(cell, "getbands"):
        (cell.convert("RGB") if cell.mode == "CMYK" else cell).save(file := io.BytesIO(), "PNG")
        return file.getvalue()
    if isinstance(cell, str) and cell.startswith(("data:", *_BASE64_OF_AN_IMAGE)) and "." not in cell[-5:]:
        try:
            return base64.b64decode(cell.rpartition(",")[2])
        except ValueError:
            raise ValueError("the image's base64 is cut short or damaged. Save it in a file") from None
    return None


def _checked(data: bytes, name: str) -> ImageHeader:
    if len(data) > MAX_IMAGE_BYTES:
        raise ValueError(f"{name} is over {MAX_IMAGE_BYTES // 10**6} MB, which providers refuse. Shrink it")
    if (header := read_header(data)) is None:
        raise ValueError(f"{name} is not a PNG, JPEG, GIF or WebP image, so it is not sent. Convert it")
    return header


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_IMAGE_BYTES + 1)


def _read_unchanged(path: Path, digest: str) -> bytes:
    """Only what was checked and keyed is sent."""
    try:
        if hashlib.sha256(data := _read_file(path)).hexdigest() == digest:
            return data
    except OSError:
        pass
    raise EditedMeanwhile(Reason.INTERRUPTED, f"{path} has changed since the run began. Run the sweep again.")
