"""/v1/chat/completions and /v1/models.

A client sends its whole history each time. One that goes on from Roost's last answer continues
that session; any other starts a session, and is told to the agent as context.
"""

import asyncio
import base64
import json
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BeforeValidator, Field

from channels.messages import Address, Attachment, Chat, Inbound
from config.clock import DAY
from config.frozen import Frozen
from config.ids import derived_id, new_id
from config.settings import API
from gateway import asks
from gateway.admission import Admission
from gateway.commands import Declined
from gateway.items import inbox_lane
from gateway.outbox import outbox_queue
from gateway.services import Services
from gateway.store import Delete, Expect, Lane, Put
from gateway.teams.tasks import running_under
from gateway.web.api_channel import ApiChannel, Exchange
from gateway.web.chats import OWNER
from gateway.web.http import Problem, body_of, json_of
from runtime.messages import Json, Usage

_MAX_REQUEST, _MAX_IMAGES, _MAX_CONTEXT = 30 << 20, 10, 400_000
_CONTINUABLE_FOR = 30 * DAY
_LOOK_EVERY = 2  # seconds
_INSTRUCTING = ("system", "developer")
_APPROVAL = re.compile(r"/approve\s+(\w+)", re.IGNORECASE)


class _Image(Frozen):
    url: str


class _Part(Frozen):
    type: str
    text: str | None = None
    image_url: _Image | None = None


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or ()


class _Message(Frozen):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[
        tuple[_Part, ...], Field(max_length=1_000, fail_fast=True), BeforeValidator(_as_parts)
    ] = ()

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.text).strip()


class _StreamOptions(Frozen):
    include_usage: bool | None = None


class _Request(Frozen):
    model: str
    messages: Annotated[tuple[_Message, ...], Field(max_length=5_000, fail_fast=True)]
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = 1

    @property
    def in_order(self) -> list[_Message]:
        """Some clients put instructions after the message that they apply to."""
        messages, after = list(self.messages), list[_Message]()
        while messages and messages[-1].role in _INSTRUCTING:
            after.insert(0, messages.pop())
        return [*messages[:-1], *after, *messages[-1:]]


@dataclass(frozen=True)
class Completions:
    services: Services
    admission: Admission
    channel: ApiChannel

    @property
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/models", self._models),
            web.get("/v1/models/{agent}", self._model),
            web.post("/v1/chat/completions", self._complete),
        ]

    async def _models(self, request: web.Request) -> web.Response:
        return json_of({"object": "list", "data": list(map(_listed, self.services.teams.agents))})

    async def _model(self, request: web.Request) -> web.Response:
        return json_of(_listed(self._agent(request.match_info["agent"])))

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        asked = await body_of(request, _Request, _MAX_REQUEST)
        if not asked.messages:
            raise Problem(400, "`messages` is empty.")
        agent, (*earlier, last) = self._agent(asked.model), asked.in_order
        files = await asyncio.to_thread(_images, last)
        _check_length([last])
        if last.role != "user" or not (last.text or files):
            raise Problem(400, "The last message has to be the user's, and not empty.")
        continued = await self._continuing(agent, earlier) or await self._asking(agent, last)
        name = continued or new_id()
        files = {f"{name} {key}": data for key, data in files.items()}
        message = Inbound(
            id=new_id(),
            chat=Chat(address=Address(channel=API, chat=name), kind="dm", transient=True),
            sender=OWNER,
            text=last.text if continued else _with_context(earlier, last),
            sent_at=self.services.clock.now(),
            agent=agent,
            attachments=tuple(
                Attachment(id=key, what="an image", name="image", kind="image") for key in files
            ),
        )
        key = _key(agent, name)
        answer, before = _Answer(request, asked, message), await self._usage(key)
        async with self.channel.exchange(name, files) as exchange:
            await self.admission.accept(message)
            try:
                async with aclosing(self._texts(exchange, message, key)) as texts:
                    async for text in texts:
                        await answer.show(text)
            except Problem as problem:
                return await answer.fail(problem)
            except ConnectionError:
                with suppress(Declined):  # it has ended by itself
                    stop = {"id": new_id(), "text": "/stop", "attachments": ()}
                    await self.admission.command(message.model_copy(update=stop))
                return answer.response or web.Response(status=499)
        said = _Message(role="assistant", content=(_Part(type="text", text=answer.text),))
        mark = await asyncio.to_thread(_mark, agent, [*asked.messages, said])
        await self.services.commit(Put(mark, name, _CONTINUABLE_FOR))
        return await answer.finish(before, await self._usage(key))

    async def _texts(self, exchange: Exchange, message: Inbound, key: str) -> AsyncGenerator[str]:
        """The whole answer so far, also now and then when it has not changed."""
        settled, shown = "", ""
        while True:
            sent = None
            with suppress(TimeoutError):
                async with self.services.clock.timeout(_LOOK_EVERY):
                    sent = await exchange.get()
            if not sent:
                if await self._is_over(message, key) and exchange.empty():
                    return
            elif sent.reply_to == message.id:
                if sent.tone == "error" and not sent.ask:
                    raise Problem(502, sent.piece.text)
                is_preview = sent.tone == "preview"
                text = sent.piece.text.removesuffix(" …" * is_preview)
                shown = f"{settled}\n\n{text}" if settled else text
                settled = settled if is_preview else shown
                if sent.tone in ("answer", "error"):
                    yield shown
                    return
            yield shown

    async def _is_over(self, message: Inbound, key: str) -> bool:
        store, posts = self.services.store, Lane(outbox_queue(API), str(message.chat.address))
        is_working = await running_under(store, key) or await store.items(inbox_lane(key), 1)
        return not (is_working or await store.items(posts, 1))

    async def _continuing(self, agent: str, earlier: Sequence[_Message]) -> str | None:
        """A history can be continued once: to send it again is to ask for another answer."""
        store, sessions = self.services.store, self.services.sessions
        mark = await asyncio.to_thread(_mark, agent, earlier)
        for record in (await store.read(mark)).values():
            session, _ = await sessions.find(_key(agent, record.value))
            at, now = Address(channel=API, chat=record.value), self.services.clock.now()
            is_live = session and not await sessions.has_lapsed(session, at, now)
            if await store.commit(Expect(mark, record.version), Delete(mark)) and is_live:
                return record.value
        return None

    async def _asking(self, agent: str, last: _Message) -> str | None:
        """An approval finds its session also if the client has changed the history."""
        approval = _APPROVAL.match(last.text)
        for ask in await asks.find(self.services.store, approval[1]) if approval else ():
            if ask.key == _key(agent, ask.shown_in.address.chat):
                return ask.shown_in.address.chat
        return None

    async def _usage(self, key: str) -> Usage:
        session, _ = await self.services.sessions.find(key)
        return session.usage if session else Usage()

    def _agent(self, name: str) -> str:
        if name.lower() not in (agents := self.services.teams.agents):
            raise Problem(404, f"`model` is an agent's id: {', '.join(agents)}.")
        return name.lower()


class _Answer:
    def __init__(self, request: web.Request, asked: _Request, message: Inbound) -> None:
        self.text, self.response = "", web.StreamResponse() if asked.stream else None
        self._request, self._asked, self._streamed = request, asked, ""
        self._head = {"id": f"chatcmpl-{message.id}", "created": int(message.sent_at)}
        self._head |= {"model": message.agent}

    async def show(self, text: str) -> None:
        if not self._request.transport or self._request.transport.is_closing():
            raise ConnectionResetError
        if self.response is None:
            self.text = text
        elif text == self._streamed:
            await self._write(b": working\n\n")
        else:  # after a model has had to start again, the whole answer follows its false start
            is_sequel = text.startswith(self._streamed)
            more = text[len(self._streamed) :] if is_sequel else f"\n\n{text}"
            await self._chunk({"content": more} | ({} if self.text else {"role": "assistant"}))
            self.text, self._streamed = self.text + more, text

    async def fail(self, problem: Problem) -> web.StreamResponse:
        if self.response is None or not self.response.prepared:
            raise problem
        await self._event(problem.body)
        return self.response

    async def finish(self, before: Usage, after: Usage) -> web.StreamResponse:
        prompt, output = after.prompt - before.prompt, after.output - before.output
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
        }
        if self.response is None:
            said = {"role": "assistant", "content": self.text}
            choice = {"index": 0, "message": said, "finish_reason": "stop"}
            return json_of(
                self._head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            )
        with suppress(ConnectionError):
            await self._chunk({}, "stop")
            if self._asked.stream_options and self._asked.stream_options.include_usage:
                await self._event(self._chunk_head | {"choices": [], "usage": usage})
            await self._write(b"data: [DONE]\n\n")
        return self.response

    @property
    def _chunk_head(self) -> Json:
        return self._head | {"object": "chat.completion.chunk"}

    async def _chunk(self, delta: Json, finish_reason: str | None = None) -> None:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        await self._event(self._chunk_head | {"choices": [choice]})

    async def _event(self, data: Json) -> None:
        await self._write(f"data: {json.dumps(data)}\n\n".encode())

    async def _write(self, data: bytes) -> None:
        assert self.response is not None
        if not self.response.prepared:
            self.response.headers.update(
                {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
            )
            await self.response.prepare(self._request)
        await self.response.write(data)


def _listed(agent: str) -> Json:
    return {"id": agent, "object": "model", "created": 0, "owned_by": "roost"}


def _key(agent: str, chat: str) -> str:
    return f"agent:{agent}:{API}:{chat}"


def _check_length(messages: Sequence[_Message]) -> None:
    if sum(len(part.text or "") for each in messages for part in each.content) > _MAX_CONTEXT:
        raise Problem(413, f"The messages have over {_MAX_CONTEXT:,} characters.")


def _mark(agent: str, messages: Sequence[_Message]) -> str:
    return f"history:{derived_id(agent, json.dumps([(m.role, m.text) for m in messages]))}"


def _with_context(earlier: Sequence[_Message], last: _Message) -> str:
    _check_length([*earlier, last])
    told = "\n".join(
        f"{m.role}: {json.dumps(m.text, ensure_ascii=False)}" for m in earlier if m.text
    )
    if not told:
        return last.text
    return f"[The calling program's conversation so far:]\n{told}\n[Now:]\n{last.text}"


def _images(message: _Message) -> dict[str, bytes]:
    if others := {part.type for part in message.content} - {"text", "image_url"}:
        raise Problem(400, f"The last message can hold text and images, but no {min(others)}.")
    urls = [part.image_url.url for part in message.content if part.image_url]
    if len(urls) > _MAX_IMAGES or not all(url.startswith("data:") for url in urls):
        raise Problem(400, f"Send up to {_MAX_IMAGES} images as data: URLs, or an address as text.")
    try:
        return {new_id(): base64.b64decode(url.partition(",")[2], validate=True) for url in urls}
    except ValueError:
        raise Problem(400, "An image is not valid base64.") from None
