"""Which members a text calls on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from gateway.agents import WORD
from workspaces.identity import DEFAULT_EMOJI, Identity

_CODE = re.compile(r"```.*?(```|\Z)|`[^`\n]*`", re.DOTALL)
_EVERYONE = re.compile(rf"(?<![{WORD}/.])@all(?![{WORD}-])", re.IGNORECASE)
_GREETING = r"(?:(?:hey|hi|hello|ok|okay|thanks|so|and)[ ,]+)?"
_LOOKED_AT = 20_000


def called(
    text: str,
    members: Mapping[str, Identity],
    aliases: Mapping[str, Sequence[str]],
    *,
    loosely: bool = False,
) -> list[str]:
    """In the order in which they are named. To speak of somebody is not to call them.

    Args:
        loosely: The bot is mentioned, or this is speech, so a name at the start needs no comma.
    """
    text = _CODE.sub(" ", _plain(text[:_LOOKED_AT]))
    if _EVERYONE.search(text):
        return list(members)
    names = {
        _plain(name).lower(): member
        for member, identity in reversed(list(members.items()))
        for name in (*aliases.get(member, ()), identity.name, member)
        if name
    }
    name = f"(?:{'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?![{WORD}])"
    several = rf"{name}(?:(?: ?[,&] ?| and |, and ){name})*"
    ends = r"\s*(?:[,:，：、!?]|$)" + r"|[\s.]" * loosely
    addresses = (
        rf"(?<![{WORD}/.])@({name})(?!-)",
        rf"^\s*{_GREETING}({several})(?:{ends})",
        rf", ?({name})[.?!]*\s*\Z(?<=[?!.\s])",
    )
    found = [
        (match.start(1) + each.start(), names.get(each[0].lower()))
        for pattern in addresses
        for match in re.finditer(pattern, text, re.IGNORECASE)
        for each in re.finditer(name, match[1], re.IGNORECASE)
    ]
    uses = Counter(identity.emoji for identity in members.values())
    for member, identity in members.items():
        if identity.emoji != DEFAULT_EMOJI and uses[identity.emoji] == 1 and identity.emoji in text:
            found.append((text.index(identity.emoji), member))
    return list(dict.fromkeys(member for _, member in sorted(found, key=lambda f: f[0]) if member))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\ufe0f", ""))
