"""The `render_html` tool."""

import asyncio
import re
from typing import Annotated

from pydantic import Field

from channels.messages import File
from config.text import write_atomic
from gateway.store import once
from gateway.teams.situation import SHOWS
from gateway.tools import conversation_of, where
from gateway.web import pages
from runtime.tools.base import ToolError, tool
from runtime.tools.context import Context


@tool(effect="repeatable", available=where(SHOWS))
async def render_html(
    context: Context, html: str, title: str, height: Annotated[int, Field(ge=80, le=2_000)] = 480
) -> str:
    """Show a small web page in this chat: a plot, table or sketch. Colour it with the CSS variables
    --bg, --text, --muted, --border and --accent. It can load only scripts from cdn.jsdelivr.net."""
    conversation = conversation_of(context)
    services, cause = conversation.services, conversation.cause
    if not 0 < len(data := html.encode(errors="replace")) <= pages.MAX_PAGE:
        raise ToolError(f"A page has 1 to {pages.MAX_PAGE:,} bytes.")
    post = await services.teams.voice(conversation.agent, cause.origin)
    if not (courier := services.couriers.get(post.chat.address.via)):
        raise ToolError("This chat's channel is not running.")
    name = re.sub(r"[^\w -]+", "", title)[:60].strip() or "page"
    path = context.workspace.home.outgoing / context.call
    file = File(path=str(path), name=f"{name}.html", page_height=height)
    if not courier.channel.can.pages:
        picture = await pages.as_a_picture(html, height, services.clock)
        data = picture or pages.as_a_file(html)
        file = File(path=str(path), name=f"{name}.{'png' if picture else 'html'}")
    await asyncio.to_thread(path.parent.mkdir, parents=True, exist_ok=True)
    await asyncio.to_thread(write_atomic, path, data)
    await services.commit(
        *once(context.call), post.model_copy(update={"file": file}).enqueue(context.call)
    )
    return "Shown." if file.page_height else f"Sent, as {file.name}."
