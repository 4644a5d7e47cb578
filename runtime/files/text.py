"""Reads a text file of any size in little memory, and edits one without disturbing the rest."""

import io
import re
from collections import Counter
from collections.abc import Generator
from itertools import islice
from typing import BinaryIO

from config.text import mended, wide_encoding

MAX_EDITED = 5_000_000
_MAX_PLACES = 100_000  # for one replacement
_CHUNK = 1 << 18
_LINE_END = re.compile(r"\r\n|\r|\n")
_STRAY = re.compile("[\udc80-\udcff]")


class EditError(Exception):
    pass


def is_binary(start: bytes) -> bool:
    encoding = wide_encoding(start)
    return "\0" in start.decode(encoding or "latin-1", "replace")


def lines(file: BinaryIO, first: int = 1, width: int = 2_000) -> Generator[str]:
    """From line `first` on, without their ends, each cut at `width`."""
    file.seek(0)
    encoding = wide_encoding(file.read(4096))
    file.seek(0)
    errors = "replace" if encoding else "surrogateescape"
    with io.TextIOWrapper(file, encoding or "utf-8", errors) as text:
        number, line, length = 1, "", 0
        while chunk := text.read(_CHUNK):
            if number + (ends := chunk.count("\n")) < first:
                number += ends
                continue
            *whole, rest = chunk.split("\n")
            for piece in whole:
                if number >= first:
                    yield _cut(line + piece[:width], length + len(piece), width)
                number, line, length = number + 1, "", 0
            line, length = (line + rest[:width])[:width], length + len(rest)
        if length and number >= first:
            yield _cut(line, length, width)


def _cut(line: str, length: int, width: int) -> str:
    shown = mended(line[:width]).removeprefix("\ufeff")
    return shown if length <= width else f"{shown} [… {length - width:,} more characters]"


class Editable:
    """Whatever is not replaced keeps its bytes: marks, line ends and stray bytes included."""

    def __init__(self, data: bytes) -> None:
        self._encoding = wide_encoding(data) or "utf-8"
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "surrogatepass"
        try:
            self._text = data.decode(self._encoding, self._errors)
        except UnicodeError:
            raise EditError(f"The file is damaged {self._encoding}.") from None
        ends = Counter(_LINE_END.findall(self._text, 0, _CHUNK))
        self._line_end = ends.most_common(1)[0][0] if ends else "\n"
        strays = self._encoding == "utf-8" and _STRAY.search(self._text)
        self._is_legacy = bool(strays) and _STRAY.sub("", self._text).isascii()

    def replace(self, old: str, new: str, *, everywhere: bool) -> None:
        # Could \r\n also count as two line ends, blank lines would take exponential time.
        pattern = r"(?:\r?\n|\r(?!\n))".join(map(re.escape, _LINE_END.split(old)))
        matches = islice(re.finditer(pattern, mended(self._text)), _MAX_PLACES + 1)
        if len(spans := [match.span() for match in matches]) > _MAX_PLACES:
            raise EditError(f"`old` is there over {_MAX_PLACES:,} times. Give more of it.")
        if not spans:
            raise EditError("`old` is not in the file. Copy it exactly, without line numbers.")
        if len(spans) > 1 and not everywhere:
            raise EditError(f"`old` is there {len(spans)} times. Give more of it, or set `all`.")
        if len(self._text) + len(spans) * (len(new) - len(old)) > MAX_EDITED:
            raise EditError(f"The file would be over the limit of {MAX_EDITED:,} bytes.")
        starts, ends = zip(*spans, strict=True)
        kept = zip((0, *ends), (*starts, len(self._text)), strict=True)
        self._text = self._fitted(new).join(self._text[begin:end] for begin, end in kept)

    def __bytes__(self) -> bytes:
        return self._text.encode(self._encoding, self._errors)

    def _fitted(self, new: str) -> str:
        new = self._line_end.join(_LINE_END.split(new)).encode(errors="replace").decode()
        try:
            return new.encode("cp1252").decode("ascii", self._errors) if self._is_legacy else new
        except UnicodeError:
            raise EditError("The file is in Windows-1252, which cannot hold `new`.") from None
