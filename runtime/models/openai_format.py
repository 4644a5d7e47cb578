"""OpenAI's chat completions format, in its many dialects: requests out and chunks in."""

import hashlib
import json
from collections.abc import Set

from runtime.messages import (
    AssistantMessage,
    Image,
    Json,
    Part,
    Reasoning,
    ToolCall,
    ToolResult,
    Usage,
)
from runtime.models.base import Request
from runtime.models.drafts import CallDraft, Stop, TextDraft, storable
from runtime.models.faults import Complaint
from runtime.models.framing import DONE
from runtime.models.outgoing import sendable, without_tools

_REFUSED = r"(unsupported|not supported|unknown|unrecognized|not permitted|extra_forbidden)"
QUIRKS = {
    "no reasoning beside tools": r"tools with reasoning_effort",
    "no effort setting": r"reasoning.effort|support thinking|think value",
    "max_completion_tokens": r"use \W*max_completion_tokens",
    "no output limit": r"^(?!.*context).*max_(completion_)?tokens.{0,40}"
    r"(too large|less than|valid range|at most)",
    "no usage": r"stream_options",
    "no tools": r"not support tools|support tool use|tool choice requires|tools param requires"
    r"|(tool|function) calling\W+is not (supported|enabled)",
    "no reasoning sent back": rf"^(?=.*{_REFUSED})(?=.*messages)"
    r".*\breasoning(_content|_details)?\b",
    "short call ids": r"tool call id.{0,120}length of 9",
}
_STOPS: dict[str, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_FAILURES = ("error", "insufficient_system_resource")


def prompt(request: Request, label: str, quirks: Set[str]) -> Json:
    if "no tools" in quirks:
        request = without_tools(request)
    system = request.system.strip() and request.system
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    images: list[Json] = []  # only a user's message can hold them, so they follow the results
    for message in sendable(request.messages, label):
        if images and not isinstance(message, ToolResult):
            messages.append({"role": "user", "content": images})
            images = []
        if isinstance(message, AssistantMessage):
            _append(messages, _assistant(message, quirks))
        elif isinstance(message, ToolResult):
            text = f"Error: {message.text}" if message.failed else message.text
            call_id = _call_id(message.call, quirks)
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
            images += map(_image, message.images)
        elif message.images:
            parts = [*map(_image, message.images), {"type": "text", "text": message.text}]
            _append(messages, {"role": "user", "content": parts})
        else:
            _append(messages, {"role": "user", "content": message.text})
    messages += [{"role": "user", "content": images}] if images else []
    tools = [{"type": "function", "function": dict(tool)} for tool in request.tools]
    return {"tools": tools, "messages": messages} if tools else {"messages": messages}


def _append(messages: list[Json], message: Json) -> None:
    """Many chat templates insist that the roles alternate."""
    if not messages or messages[-1]["role"] != message["role"]:
        messages.append(message)
        return
    earlier, later = messages[-1]["content"], message["content"]
    if message["role"] == "assistant":
        messages[-1] |= {**message, "content": "\n\n".join(filter(None, (earlier, later)))}
    else:
        messages[-1]["content"] = [*_as_parts(earlier), *_as_parts(later)]


def _as_parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _image(image: Image) -> Json:
    url = f"data:{image.media_type};base64,{image.data}"
    return {"type": "image_url", "image_url": {"url": url}}


def _assistant(message: AssistantMessage, quirks: Set[str]) -> Json:
    fields: Json = {}
    calls = {call.id: _call(call, quirks) for call in message.calls}
    thought = ""
    for block in (part.block for part in message.parts if isinstance(part, Reasoning)):
        if block["type"] == "think":
            thought += block["text"]
        elif block["type"] == "call" and block["id"] in calls:
            calls[block["id"]] |= block["fields"]
        elif block["type"] == "message" and "no reasoning sent back" not in quirks:
            fields |= block["fields"]
    if calls:
        fields["tool_calls"] = list(calls.values())
    return {"role": "assistant", "content": thought + message.text or None, **fields}


def _call(call: ToolCall, quirks: Set[str]) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": _call_id(call.id, quirks), "type": "function", "function": function}


def _call_id(call_id: str, quirks: Set[str]) -> str:
    if "short call ids" in quirks:
        return hashlib.sha256(call_id.encode()).hexdigest()[:9]
    return call_id


class OpenAIDraft:
    def __init__(self) -> None:
        self.stop: Stop = "done"
        self.whole = self.over = False
        self._text = TextDraft()
        self._reasoning: Json = {}  # fields of the message
        self._calls: list[tuple[CallDraft, Json]] = []  # each with its own reasoning fields
        self._latest: dict[int | None, tuple[CallDraft, Json]] = {}  # by the server's index
        self._usage: Json = {}

    def feed(self, event: Json) -> str:
        if event is DONE:
            self.whole = self.over = True
        if event.get("error") or event.get("object") == "error":
            raise Complaint(event)
        self._usage = event.get("usage") or self._usage
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        if reason := choice.get("finish_reason"):
            if reason in _FAILURES:
                raise Complaint(choice.get("error") or reason)
            self.whole, self.stop = True, _STOPS.get(reason, self.stop)
        delta = choice.get("delta") or choice.get("message") or {}
        self._reason(delta)
        for piece in delta.get("tool_calls") or ():
            self._extend_call(piece)
        if delta.get("refusal"):
            self.stop = "refusal"
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        return self._text.feed(content)

    def parts(self, taken_ids: set[str]) -> list[Part]:
        blocks = [{"type": "message", "fields": self._reasoning}] if self._reasoning else []
        calls = []
        for draft, fields in self._calls:
            if call := draft.call(self.stop, taken_ids):
                calls.append(call)
                blocks += [{"type": "call", "id": call.id, "fields": fields}] if fields else []
        reasoning = [Reasoning(block=storable(block)) for block in blocks]
        return [*reasoning, *self._text.parts(), *calls]

    def usage(self) -> Usage | None:
        if not self._usage:
            return None
        details = self._usage.get("prompt_tokens_details") or {}
        read = details.get("cached_tokens") or self._usage.get("prompt_cache_hit_tokens") or 0
        written = details.get("cache_write_tokens") or 0
        return Usage(
            input=max((self._usage.get("prompt_tokens") or 0) - read - written, 0),
            output=self._usage.get("completion_tokens") or 0,
            cache_read=read,
            cache_write=written,
        )

    def _reason(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):
            if delta.get(name):
                self._reasoning[name] = self._reasoning.get(name, "") + delta[name]
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._reasoning.setdefault("reasoning_details", []), detail)
        if delta.get("extra_content"):
            self._reasoning["extra_content"] = delta["extra_content"]

    def _extend_call(self, piece: Json) -> None:
        function, index = piece.get("function") or {}, piece.get("index")
        call_id, name = str(piece.get("id") or ""), function.get("name") or ""
        arguments, latest = function.get("arguments") or "", self._latest.get(index)
        if not latest or _starts_another(latest[0], call_id, name, arguments):
            self._latest[index] = CallDraft(call_id), {}
            self._calls.append(self._latest[index])
        call, fields = self._latest[index]
        call.id, call.name = call.id or call_id, call.name or name
        call.take(arguments)
        fields |= {
            key: piece[key] for key in ("extra_content", "thought_signature") if piece.get(key)
        }


def _starts_another(call: CallDraft, call_id: str, name: str, arguments: object) -> bool:
    """Some servers give every call one index or none; others repeat the name in each piece."""
    if not (name and call.name):
        return False
    other_id = bool(call_id and call.id and call_id != call.id)
    return other_id or name != call.name or (bool(arguments) and call.has_whole_arguments())


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams one block of reasoning as many, and wants it back as one."""
    last = details[-1] if details else {}
    name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if name and same and not last.get("signature"):
        joined = (last.get(name) or "") + (detail.get(name) or "")
        last |= {key: value for key, value in detail.items() if value} | {name: joined}
    else:
        details.append(detail)
