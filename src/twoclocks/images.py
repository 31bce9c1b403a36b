"""What kind of image some bytes hold, and its size."""

import io
from dataclasses import dataclass

_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}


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
