"""What Roost needs from a running program, and what it starts one with."""

import os
import re
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from config.settings import Thinking
from runtime.messages import Message, ToolResult
from runtime.models.base import Request, StreamEvent

_PASSED = re.compile(
    r"PATH|HOME|USER|LANG|TZ|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(HTTPS?|ALL|NO)_PROXY",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Launch:
    binary: Path
    folder: Path  # for its login
    scratch: Path  # this process's own, and gone with it
    model: str
    thinking: Thinking
    url: str | None
    key: str | None = field(repr=False)  # None: its login


class SignedOut(Exception):
    pass


class Program(Protocol):
    """One process, holding one conversation."""

    @property
    def can_go_on(self) -> bool:
        """Whether it waits for exactly what follows its last reply: results, or else a message."""

    async def start(self, request: Request) -> None:
        """Have it answer the request's last message."""

    async def tell(self, messages: Sequence[Message]) -> None: ...

    def give(self, results: Sequence[ToolResult]) -> None:
        """One for each call of its last reply, in their order."""

    def reply(self) -> AsyncGenerator[StreamEvent]:
        """One model call. Ends with an `AssistantMessage`, or raises a `Complaint`."""

    async def close(self) -> None: ...


def harmless_variables() -> dict[str, str]:
    """What it takes to reach a provider from this machine. None of the gateway's keys."""
    return {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
