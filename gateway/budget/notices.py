"""What people are told about a cap. Each chat hears of each one once."""

import logging

from channels.markdown import escape
from channels.messages import Button
from gateway.budget.caps import Cap
from gateway.budget.ledger import DOLLAR, PERIOD_TTL
from gateway.items import Origin
from gateway.outbox import Post
from gateway.services import Basics
from gateway.store import once

log = logging.getLogger(__name__)

_MAX_BUTTON = 64


def for_an_owner(cap: Cap) -> str:
    return f"The {cap.name} is reached. It lifts on {cap.lifts_at}, or with {_raising(cap)}"


async def warn(services: Basics, cap: Cap) -> None:
    text = f"{cap.shown(cap.spent)} used of the {cap.name}. /usage shows where it went."
    post = Post(chat=await services.roster.way_to_an_owner(), text=escape(text), tone="notice")
    await _once(services, post, f"warned {cap.id}")


async def refuse(services: Basics, cap: Cap, origin: Origin | None) -> None:
    """An owner hears of it too, wherever it happened."""
    chat = (origin.source or origin.chat) if origin else None  # for a job, where it was made
    if origin and origin.private:
        owners = origin.chat
    else:
        owners = await services.roster.way_to_an_owner(chat.address if chat else None)
    if chat and chat != owners and not (chat.transient and origin and origin.errand):
        text = f"I have reached my spending limit, and can answer again from {cap.lifts_at}."
        if cap.account.partition(":")[0] in ("unattended", "job"):
            text = f"Scheduled work has reached its spending limit, until {cap.lifts_at}."
        post = Post(chat=chat, text=escape(text), tone="error")
        await _once(services, post, f"refused {cap.id} {chat.address}")
    button = Button(label=f"Allow {cap.shown(_step(cap))} more", data=_raising(cap))
    buttons = (button,) if len(button.data.encode()) <= _MAX_BUTTON else ()
    post = Post(chat=owners, text=escape(for_an_owner(cap)), tone="error", buttons=buttons)
    if await _once(services, post, f"refused {cap.id} {owners.address}"):
        log.warning("The %s is reached", cap.name)


def _step(cap: Cap) -> int:
    """Half as much again."""
    return max(cap.limit // 2, DOLLAR // 2 if cap.unit == "usd" else 100_000)


def _raising(cap: Cap) -> str:
    amount = f"{_step(cap) / DOLLAR:.2f}" if cap.unit == "usd" else f"{_step(cap)} tokens"
    return f"/budget raise {cap.account} {amount}"


async def _once(services: Basics, post: Post, mark: str) -> bool:
    return await services.commit(*once(mark, PERIOD_TTL), post.enqueue(mark))
