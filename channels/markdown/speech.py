"""Markdown as words for the ear, in parts."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from markdown_it.token import Token

from channels.markdown.parser import parse
from channels.markdown.split import split_verbatim

_UNSPACED = "\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"  # touches an address's ends
_ADDRESS = re.compile(
    r"\(?(?<![a-z0-9])(?:[a-z]{2,12}://|www\.|(?:[a-z0-9-]{1,63}\.){1,5}[a-z]{2,6}/(?=\w))"
    rf"[^\s{_UNSPACED}]*[^\s.,;:!?{_UNSPACED}]",
    re.IGNORECASE,
)
_A_NAME = re.compile(r"(?=.{1,30}\Z)\w+(?:[-.: ]\w+)?")  # in code, but part of the sentence
_ENDS = tuple(".!?:;,…。！？：؟।")
_TAG = re.compile(r"(```.*?(?:```|\Z)|`[^`\n]*`)|\[\[\s*/?tts\s*\]\] ?", re.DOTALL | re.IGNORECASE)


def without_tags(markdown: str) -> str:
    """A `[[tts]]` outside code asks for the text to be spoken."""
    return _TAG.sub(lambda match: match[1] or "", markdown) if "[[" in markdown else markdown


def spoken(markdown: str) -> str:
    """It adds no word of its own, since the text may be in any language."""
    lines = (_cleaned(line) for token in parse(without_tags(markdown)) for line in _lines(token))
    return "\n".join(line for line in lines if any(map(str.isalnum, line)))


def in_parts(text: str, limit: int) -> list[str]:
    return [piece.text.strip() for piece in split_verbatim(text, limit)]


def _lines(token: Token) -> Iterator[str]:
    if token.type == "inline":
        yield from _words(token.children or ()).split("\n")
    elif token.type == "table":
        for row in token.children or ():
            cells = (_words(cell.children or ()).strip() for cell in row.children or ())
            yield ", ".join(filter(None, cells))
    elif token.type == "html_block":
        yield re.sub(r"<[^<>]*>", " ", token.content)


def _words(tokens: Sequence[Token]) -> str:
    def said(token: Token) -> str:
        if token.type in ("softbreak", "hardbreak"):
            return "\n" if token.type == "hardbreak" else " "
        is_name = token.type == "code_inline" and _A_NAME.fullmatch(token.content)
        return token.content if token.type == "text" or is_name else ""

    return "".join(map(said, tokens))


def _cleaned(line: str) -> str:
    line = re.sub(r"^\[[ xX]\] |[*_`~|→\ufe0f]", " ", _ADDRESS.sub("", line))
    audible = (c for c in line if c == "°" or unicodedata.category(c) not in ("So", "Sk", "Cs"))
    line = re.sub(r" ([.,;:!?])(?!\w)", r"\1", " ".join("".join(audible).split()))
    return line if line.endswith(_ENDS) else f"{line}."
