"""Reading text files however people saved them, and writing files whole or not at all.

Every failure is an `OSError` whose `strerror` can be shown to a person.
"""

import codecs
import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar

from config.ids import new_id

T = TypeVar("T")

LINK_IN_THE_WAY = "It leads through a link that loops or has just changed"
_SMALL = 64 * 1024
_SETTLED = 2  # seconds; until then, a further edit could leave the file's times as they are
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
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size <= limit and len(data := file.read(limit + 1)) <= limit:
            return decode(data)
    raise OSError(errno.EFBIG, f"Larger than the limit of {limit:,} bytes", str(path))


def read_ends(path: Path, size: int) -> str:
    """A regular file's text, without whatever lies between its first and last `size` bytes."""
    with open_regular(path) as file:
        head = file.read(size - size % 4)  # whole code units, in any encoding
        tail_start = max(len(head), (os.fstat(file.fileno()).st_size - size) // 4 * 4)
        file.seek(tail_start)
        return decode(head + file.read(size + 8))


def as_spelt(path: Path) -> Path:
    """If there is no such file, one whose name differs only in letter case."""
    if not os.path.lexists(path):
        with suppress(OSError):
            for name in sorted(os.listdir(path.parent)):  # noqa: PTH208
                if name.lower() == path.name.lower():
                    return path.with_name(name)
    return path


def until_changed(files: int) -> Callable[[Callable[[Path], T]], Callable[[Path], T]]:
    """Keeps what a function makes of a small file, for that many files."""

    def decorate(read: Callable[[Path], T]) -> Callable[[Path], T]:
        @lru_cache(files)
        def of_version(path: Path, *_: object) -> T:
            return read(path)

        def current(path: Path) -> T:
            status = path.stat()
            if status.st_size > _SMALL or time.time() - status.st_mtime < _SETTLED:
                return read(path)
            return of_version(path, stamp(status), status.st_ctime_ns)

        return current

    return decorate


def stamp(status: os.stat_result) -> str:
    """Differs once the file has changed."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def open_regular(path: Path) -> BinaryIO:
    require_regular(path.stat(), path)  # before opening: a pipe would block
    return path.open("rb")


def require_regular(status: os.stat_result, path: Path | str) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, LINK_IN_THE_WAY, str(path))
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "It is a folder, not a file", str(path))
    if not stat.S_ISREG(status.st_mode):
        reason = "It is a pipe, a socket or a device, not a regular file"
        raise OSError(errno.EINVAL, reason, str(path))


def write_atomic(path: Path, data: bytes, mode: int | None = None) -> None:
    """Replace a file, or the file that a link points to. Without `mode` it keeps the one it has."""
    target = Path(os.path.realpath(path))
    with _folder_of(target) as folder:
        replace_in(folder, target.name or ".", [data], mode)


def create_atomic(path: Path, data: bytes) -> None:
    """Create a file, unless something of that name is there or gets there first."""
    with _folder_of(path) as folder, _draft(folder, [data]) as draft, suppress(FileExistsError):
        try:
            path.hardlink_to(path.with_name(draft))
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            if not os.path.lexists(path):
                path.with_name(draft).replace(path)


def replace_in(
    folder: int, name: str, chunks: Iterable[bytes], mode: int | None = None
) -> os.stat_result:
    """As `write_atomic`, in an open folder, and never through a link."""
    owner = None
    with suppress(FileNotFoundError):
        require_regular(old := os.lstat(name, dir_fd=folder), name)
        mode = stat.S_IMODE(old.st_mode) if mode is None else mode
        owner = old.st_uid, old.st_gid
    with _draft(folder, chunks, mode, owner) as draft:
        status = os.lstat(draft, dir_fd=folder)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    return status


@contextmanager
def _folder_of(file: Path) -> Iterator[int]:
    """Errors name the file, and not its draft."""
    try:
        folder = os.open(file.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield folder
        finally:
            os.close(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None


@contextmanager
def _draft(
    folder: int,
    chunks: Iterable[bytes],
    mode: int | None = None,
    owner: tuple[int, int] | None = None,
) -> Iterator[str]:
    """A file that is safely on disk, for the caller to give it its name."""
    draft, flags = f".{new_id()}.tmp", os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            if owner:
                with suppress(OSError):  # only root may give a file away
                    os.fchown(descriptor, *owner)
            if mode is not None:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        yield draft
    finally:
        with suppress(OSError):  # already renamed
            os.unlink(draft, dir_fd=folder)
    os.fsync(folder)
