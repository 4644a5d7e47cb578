"""Pictures and recordings, made on the spot."""

import array
import functools
import io
import math

from PIL import Image


def picture(kind="JPEG", size=(64, 32), colour="red", **options):
    Image.new("RGB", size, colour).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


@functools.cache
def recording(seconds=1.0, container="ogg", codec="libopus"):
    """Silence, and then a tone."""
    import av

    count = int(seconds * 16_000)
    tone = (int(9_000 * math.sin(n / 6)) * (n > count // 2) for n in range(count))
    frame = av.AudioFrame("s16", "mono", count)
    frame.planes[0].update(array.array("h", tone).tobytes())
    frame.sample_rate, frame.pts = 16_000, 0
    with av.open(data := io.BytesIO(), "w", format=container) as file:
        stream = file.add_stream(codec, 16_000, layout="mono")
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return data.getvalue()


def seconds_of(data, container=None, codec=None):
    """0 if it is in another format."""
    import av

    with av.open(io.BytesIO(data)) as file:
        found = file.streams.audio[0].codec_context.codec.canonical_name
        if container and (file.format.name, found) != (container, codec):
            return 0
        return sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
