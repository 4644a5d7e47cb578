"""The channel behind the OpenAI-compatible API. A chat lasts as long as a request waits in it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from channels.base import Capabilities, Refused
from channels.messages import Address, Attachment, Outbound, Step
from gateway.web.http import Problem
from gateway.web.served import OwnChannel


@dataclass
class Exchange:
    files: dict[str, bytes]
    messages: asyncio.Queue[Outbound] = field(default_factory=asyncio.Queue)


class ApiChannel(OwnChannel):
    can = Capabilities(
        max_text=1_000_000,
        formatting="markdown",
        expects_an_answer=True,
        repeats_are_harmless=True,
        preview_after=0,
        edit_every=0.05,
    )

    def __init__(self) -> None:
        self._open: dict[str, Exchange] = {}

    @contextmanager
    def exchange(self, chat: str, files: dict[str, bytes]) -> Iterator[Exchange]:
        if chat in self._open:
            raise Problem(409, "Another request is waiting in that conversation.")
        self._open[chat] = Exchange(files)
        try:
            yield self._open[chat]
        finally:
            del self._open[chat]

    async def edit(self, at: Address, message_id: str, message: Outbound) -> None:
        if exchange := self._open.get(at.chat):
            exchange.messages.put_nowait(message)
        elif message.tone == "answer":
            raise Refused("The request that asked has ended.")

    async def delete(self, at: Address, message_id: str) -> None:
        """What has been streamed cannot be taken back."""

    async def observe(self, at: Address, step: Step) -> None:
        """Taking steps here keeps them out of the streamed text."""

    async def took_back(self, at: Address, message_id: str, *, keeps_it: bool) -> None:
        """The client keeps its own history."""

    async def fetch(self, attachment: Attachment, limit: int) -> bytes:
        for exchange in self._open.values():
            if attachment.id in exchange.files:
                return exchange.files[attachment.id]
        raise Refused("the request that brought it has ended")
