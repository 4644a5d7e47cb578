"""Shrinks a picture to what models look at anyway, since it is sent again with every request."""

import io
import struct

from PIL import ExifTags, Image

from runtime.documents import Unreadable
from runtime.formats import is_picture

_MAX_PIXELS = 80_000_000
_MAX_JPEG_PIXELS = 210_000_000  # phones take 200, and a JPEG is decoded at a fraction of its size
_MAX_SIDE = 1568
_MAX_BYTES = 400_000
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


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
    is_jpeg = opened.format in ("JPEG", "MPO")  # the second has a depth or gain map too
    limit = _MAX_JPEG_PIXELS if is_jpeg else _MAX_PIXELS
    if opened.width * opened.height > limit:
        raise Unreadable(f"It is over the limit of {limit // 10**6} megapixels.")
    opened.draft("RGB", (_MAX_SIDE, _MAX_SIDE))
    is_deep = opened.mode.startswith("I;16")  # converting would clip it to white
    small = (opened.point(lambda level: level / 256) if is_deep else opened).convert("RGBA")
    small.thumbnail((_MAX_SIDE, _MAX_SIDE))
    upright = _upright(small, opened)
    picture = Image.new("RGB", upright.size, "white")
    picture.paste(upright, mask=upright)
    if not is_jpeg and len(png := _saved(picture, "PNG")) <= _MAX_BYTES:
        return png
    while len(jpeg := _saved(picture, "JPEG")) > _MAX_BYTES:
        picture.thumbnail((max(picture.size) * 4 // 5,) * 2)
    return jpeg


def _upright(small: Image.Image, opened: Image.Image) -> Image.Image:
    """Cameras write all sorts of faulty EXIF, so only the one tag is read, and none is written."""
    try:
        turn = _TURNS.get(opened.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return small
    return small if turn is None else small.transpose(turn)


def _saved(picture: Image.Image, kind: str) -> bytes:
    picture.save(buffer := io.BytesIO(), kind, quality=80)
    return buffer.getvalue()
