"""Shrinks a picture to what models look at anyway, since it is sent again with every request."""

import io

from PIL import Image, ImageOps

from runtime.documents import Unreadable
from runtime.formats import is_picture

_MAX_PIXELS = 80_000_000
_MAX_SIDE = 1568
_MAX_BYTES = 400_000


def for_a_model(data: bytes) -> bytes:
    """A PNG where that is small enough, as it keeps text sharp; otherwise a JPEG."""
    Image.MAX_IMAGE_PIXELS = None
    if not is_picture(data):
        raise Unreadable("It is no picture." if data else "It is empty.")
    if data[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener()
    try:
        return _shrunk(Image.open(io.BytesIO(data)))
    except (OSError, ValueError, EOFError, SyntaxError):
        raise Unreadable("It is damaged, or cut off before its end.") from None


def _shrunk(opened: Image.Image) -> bytes:
    if opened.width * opened.height > _MAX_PIXELS:
        raise Unreadable(f"It is over the limit of {_MAX_PIXELS // 10**6} megapixels.")
    opened.draft("RGB", (_MAX_SIDE, _MAX_SIDE))
    upright = ImageOps.exif_transpose(opened).convert("RGBA")
    upright.thumbnail((_MAX_SIDE, _MAX_SIDE))
    picture = Image.new("RGB", upright.size, "white")
    picture.paste(upright, mask=upright)
    if opened.format != "JPEG" and len(png := _saved(picture, "PNG")) <= _MAX_BYTES:
        return png
    while len(jpeg := _saved(picture, "JPEG")) > _MAX_BYTES:
        picture.thumbnail((max(picture.size) * 4 // 5,) * 2)
    return jpeg


def _saved(picture: Image.Image, kind: str) -> bytes:
    picture.save(buffer := io.BytesIO(), kind, quality=80)
    return buffer.getvalue()
