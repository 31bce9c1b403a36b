"""What kind of image some bytes hold, and its size."""

import io
import re
from dataclasses import dataclass

_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_STAND_IN = re.compile(r"(image/[a-z]+);sha256:([0-9a-f]{64})#([1-9][0-9]{0,8})x([1-9][0-9]{0,8})")


@dataclass(frozen=True, slots=True)
class ImageHeader:
    media_type: str
    width: int
    height: int


def read_header(data: bytes) -> ImageHeader | None:
    """None unless it is a PNG, JPEG, GIF or WebP image, which are what providers take. No pixel is decoded."""
    from PIL import Image  # Most sweeps have no image, and need not wait for this.

    try:
        with Image.open(io.BytesIO(data), formats=list(_MEDIA_TYPES)) as image:
            # A camera's JPEG with a second picture inside opens as MPO.
            return ImageHeader(_MEDIA_TYPES.get(image.format or "", "image/jpeg"), *image.size)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def stand_in(content_hash: str, header: ImageHeader) -> str:
    """A short URL that takes an image's place wherever its content is not needed, as in a key."""
    return f"{header.media_type};sha256:{content_hash}#{header.width}x{header.height}"


def read_stand_in(url: str) -> tuple[str, ImageHeader] | None:
    """What `stand_in` was given. None for any other URL."""
    found = _STAND_IN.fullmatch(url)
    return (found[2], ImageHeader(found[1], int(found[3]), int(found[4]))) if found else None
