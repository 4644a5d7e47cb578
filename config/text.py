"""Reading text files however people saved them, and writing files whole or not at all.

Every failure is an `OSError` whose `strerror` can be shown to a person.
"""

import codecs
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from config.ids import new_id

_MARKS = (  # UTF-32 first: its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_STRAY_BYTES = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(0x80, 0x100)}
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252 as text with \\n line ends. Never fails."""
    if encoding := wide_encoding(data):
        text = data.decode(encoding, "replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            # Byte by byte, because a file edited on two systems can hold both encodings.
            text = mended(data.decode(errors="surrogateescape"))
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def mended(text: str) -> str:
    """Text decoded with `surrogateescape`, its stray bytes read as Windows-1252, one for one."""
    return text if text.isascii() else text.translate(_STRAY_BYTES)


def wide_encoding(data: bytes) -> str | None:
    """The kind of UTF-16 or UTF-32 that a file beginning like this is in, if any."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Unmarked UTF-16 has a zero byte on the same side of every ASCII character. In other
    # scripts those are few, but line ends are among them.
    sample = data[:4096]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    encoding, zeros, others = ("utf-16-le", odd, even) if odd > even else ("utf-16-be", even, odd)
    if zeros <= 2 * others:
        return None
    line_ends = sample.decode(encoding, "replace").count("\n")
    return encoding if zeros * 8 >= len(sample) or line_ends * 2 > sample.count(b"\n") else None


def read_text(path: Path, limit: int) -> str:
    """The text of a regular file of at most `limit` bytes."""
    with _open_regular(path) as file:
        if os.fstat(file.fileno()).st_size <= limit and len(data := file.read(limit + 1)) <= limit:
            return decode(data)
    raise OSError(errno.EFBIG, f"Larger than the limit of {limit:,} bytes", str(path))


def read_ends(path: Path, size: int) -> str:
    """A regular file's text, without whatever lies between its first and last `size` bytes."""
    with _open_regular(path) as file:
        head = file.read(size - size % 4)  # whole code units, in any encoding
        tail_start = max(len(head), (os.fstat(file.fileno()).st_size - size) // 4 * 4)
        file.seek(tail_start)
        return decode(head + file.read(size + 8))


def _open_regular(path: Path) -> BinaryIO:
    _require_regular(path, path.stat())  # before opening: a pipe would block
    return path.open("rb")


def _require_regular(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "A folder, not a file", str(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))


def write_atomic(path: Path, data: bytes, mode: int | None = None) -> None:
    """Replace a file, or the file that a link points to. Without `mode` it keeps the one it has."""
    target = Path(os.path.realpath(path))
    with suppress(FileNotFoundError):
        status = target.stat()
        _require_regular(path, status)
        mode = stat.S_IMODE(status.st_mode) if mode is None else mode
    with _draft(target, data, mode) as draft:
        draft.replace(target)


def create_atomic(path: Path, data: bytes) -> None:
    """Create a file, unless something of that name is there or gets there first."""
    with _draft(path, data, None) as draft, suppress(FileExistsError):
        try:
            path.hardlink_to(draft)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            if not os.path.lexists(path):
                draft.replace(path)


@contextmanager
def _draft(target: Path, data: bytes, mode: int | None) -> Iterator[Path]:
    """`data` safely on disk beside `target`, for the caller to give it its name."""
    draft = target.with_name(f".{new_id()}.tmp")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(draft, flags, 0o666 if mode is None else 0o600), "wb") as file:
            file.write(data)
            file.flush()
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        yield draft
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        with suppress(OSError):  # already renamed, or never created
            draft.unlink()
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
