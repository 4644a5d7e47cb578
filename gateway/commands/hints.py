"""What Roost says about its commands, in the form that the reader would type."""

import re

from config.settings import TERMINAL
from gateway.items import Origin

_IN_A_SHELL = {
    "/approve": "roost approve",
    "/budget": "roost budget",
    "/grants log": "roost permissions log",
    "/grants revoke": "roost permissions revoke",
    "/grants": "roost permissions grants",
    "/jobs": "roost cron",
    "/nodes": "roost nodes",
    "/pair owner": "roost pair --owner",
    "/pair remove": "roost pair --remove",
    "/pair": "roost pair",
    "/sessions": "roost sessions",
}
_MENTION = re.compile(rf"(`?)({'|'.join(_IN_A_SHELL)})\b")


def hint(origin: Origin, text: str, *, flags: tuple[str, ...] = ()) -> str:
    """`text` must be Roost's own words alone. In a shell, the words in `flags` are options."""
    if not (origin.chat.transient and origin.chat.address.channel == TERMINAL):
        return text
    for flag in flags:
        text = text.replace(f"`{flag}`", f"`--{flag}`")
    return _MENTION.sub(lambda found: f"`{_IN_A_SHELL[found[2]]}{'' if found[1] else '`'}", text)
