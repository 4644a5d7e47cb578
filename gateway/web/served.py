"""What the channels share whose clients come to the gateway's own routes."""

import asyncio
from collections.abc import Sequence

from channels.base import Accept, Health, MenuEntry
from channels.messages import Address, Outbound


class OwnChannel:
    """There is no connection to keep, and a message is known by its own id."""

    async def receive(self, accept: Accept, menu: Sequence[MenuEntry]) -> None:
        """The routes hand messages over themselves."""
        await asyncio.Event().wait()

    def health(self) -> Health:
        return Health(state="connected")

    async def close(self) -> None:
        """It holds nothing open."""

    async def send(self, to: Address, message: Outbound) -> str:
        await self.edit(to, message.id, message)
        return message.id

    async def edit(self, at: Address, message_id: str, message: Outbound) -> None:
        raise NotImplementedError
