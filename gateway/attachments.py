"""Fetches the files that came with a message into the session's folder."""

import asyncio
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from channels.base import Fetching, Refused, SendError
from channels.messages import Attachment
from config.clock import Clock, backoff
from config.ids import derived_id
from config.text import write_atomic
from workspaces.secrets import is_secret_name

log = logging.getLogger(__name__)

MAX_ATTACHMENT = 20 * 1024 * 1024
_TRIES = 6


@dataclass(frozen=True)
class Attachments:
    channel: object
    folder: Path
    clock: Clock

    async def describe(self, attachment: Attachment, *, fetch: bool) -> str:
        """A line for the model. Fetching waits for the turn, so that it holds up no other chat."""
        file = self.folder / _file_name(attachment)
        problem = None
        if not await asyncio.to_thread(file.exists):
            problem = await self._fetch(attachment, file) if fetch else "the turn was stopped"
        if problem:
            return f"[Attached: {attachment.what}, which could not be fetched: {problem}.]"
        return f"[Attached: {attachment.what}, at {file}]"

    async def _fetch(self, attachment: Attachment, file: Path) -> str | None:
        if attachment.size > MAX_ATTACHMENT:
            return f"it is over the limit of {MAX_ATTACHMENT >> 20} MB"
        if not isinstance(self.channel, Fetching):
            return "its channel is off"
        waits, problem = backoff(1, 8), ""
        for tried in range(_TRIES):
            await self.clock.sleep(next(waits) if tried else 0)
            try:
                data = await self.channel.fetch(attachment, MAX_ATTACHMENT)
                await asyncio.to_thread(_save, file, data)
            except SendError as error:
                problem = str(error)
                if isinstance(error, Refused):
                    break
            except OSError as error:
                problem = str(error.strerror)
            else:
                return None
        log.warning("Could not fetch an attachment: %s", problem)
        return problem


def _file_name(attachment: Attachment) -> str:
    """Safe in a path, a prompt and a shell. What someone sends on purpose is no secret."""
    plain = re.sub(r"[^\w.-]+", "_", attachment.name)[-60:]
    name = f"{derived_id(attachment.id)[:6]}-{plain}"
    return f"{name}.txt" if is_secret_name(name) else name


def _save(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(file, data)
