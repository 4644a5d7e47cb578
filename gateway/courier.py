"""One bot's way out: its channel, its pace, and text cut to fit it."""

import asyncio
from dataclasses import replace

from channels.base import Channel, Editable, Observing, Settling
from channels.markdown import render
from channels.markdown.speech import without_tags
from channels.messages import Outbound, Persona, Piece
from config.clock import Clock
from gateway.pacing import Pacer
from gateway.store import Store

REPEAT_MARK = "\n\n(possible repeat)"
_ESCAPED = len("&amp;")
_RENDER_INLINE = 1_000  # characters; anything longer would hold up the event loop


class Courier:
    def __init__(self, channel: Channel, store: Store, clock: Clock) -> None:
        self.channel = channel
        self.editor = channel if isinstance(channel, Editable) else None
        self.observer = channel if isinstance(channel, Observing) else None
        self.pacer = Pacer(channel.can, clock)
        self.store = store
        self.clock = clock
        self.settler = channel if isinstance(channel, Settling) else None
        self._room = replace(channel.can, max_text=channel.can.max_text - len(REPEAT_MARK))

    async def render(self, markdown: str, persona: Persona | None = None) -> list[Piece]:
        room, markdown = self._room, without_tags(markdown)
        if persona:  # its name line, with every character escaped
            taken = min(_ESCAPED * len(persona.line) + 8, room.max_text // 2)
            room = replace(room, max_text=room.max_text - taken, max_spans=room.max_spans - 1)
        if len(markdown) <= _RENDER_INLINE:
            return render(markdown, room)
        return await asyncio.to_thread(render, markdown, room)

    async def render_preview(self, markdown: str, persona: Persona | None) -> Piece | None:
        pieces = await self.render(f"{markdown[: self._room.max_text * 2].rstrip()} …", persona)
        return pieces[0] if pieces else None

    def dressed(self, message: Outbound, persona: Persona | None) -> Outbound:
        if not persona:
            return message
        message = message.model_copy(update={"persona": persona})
        return message if self.channel.can.personas else message.with_name_line()
