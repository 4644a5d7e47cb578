"""Any text as words for FTS5, whose own tokenizer knows neither Chinese nor Japanese."""

import re
import unicodedata
from itertools import pairwise

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_CHARACTER = re.compile(f"([{_UNSPACED}])")
_RUNS = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}][^\\s!-/:-@[-`{{-~’{_UNSPACED}]*)")
MAX_QUERY, _MAX_TERMS = 2_000, 32
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """
        a about after all also am an and any are as at be been before being both but by can could d
        did do does doing for from had has have he her hers him his how i if in into is it its ll m
        me my of on or our re s she should so some t than that the their them then there these they
        this those to us ve was we were what when where which who whom whose why will with would
        you your
        """,
    )
)


def indexed(text: str) -> str:
    """Where words have no spaces between them, each character is a token."""
    if text.isascii():
        return text
    return _CHARACTER.sub(r" \1 ", unicodedata.normalize("NFKC", text))


def terms(query: str) -> list[str]:
    """Words, and pairs of neighbouring characters. Common words count only if there is no other."""
    found: list[str] = []
    plain = unicodedata.normalize("NFKC", query[:MAX_QUERY]).replace("\0", " ").lower()
    for run, word in _RUNS.findall(plain):
        found += [word] if word else [f"{a} {b}" for a, b in pairwise(run)] or [run]
    telling = [term for term in found if term not in _COMMON] or found
    return list(dict.fromkeys(telling))[:_MAX_TERMS]


def matching(wanted: list[str]) -> str:
    return " OR ".join(f'"{term}"' for term in wanted).encode(errors="replace").decode()
