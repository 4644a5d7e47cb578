"""Splits a response's bytes into JSON events, without the SDKs' costly object for each."""

import base64
import json
from typing import Protocol

from runtime.messages import Json
from runtime.models.faults import Complaint

DONE: Json = {"type": "done"}  # stands for OpenAI's closing `[DONE]`


class Framing(Protocol):
    def feed(self, chunk: bytes) -> list[Json]:
        """The events that the chunk completes. An empty chunk is the end of the response."""


class ServerSentEvents:
    """Also reads the single JSON document of a server that does not stream."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._document: list[bytearray] | None = []  # None once this has proved to be a stream

    def feed(self, chunk: bytes) -> list[Json]:
        self._buffer += chunk
        if chunk and b"\n" not in chunk:
            return []
        *lines, self._buffer = (self._buffer if chunk else self._buffer + b"\n").split(b"\n")
        events = []
        for line in lines:
            if line.startswith((b"data:", b"event:", b":")):
                self._document = None
            if line.startswith(b"data:") and (data := line[5:].strip()):
                events.append(DONE if data == b"[DONE]" else _parsed(data))
            elif line.startswith(b"error:"):  # llama.cpp's own field
                raise Complaint(_parsed(line[6:]))
            elif self._document is not None:
                self._document.append(line)
        if not chunk and self._document and (document := b"".join(self._document).strip()):
            if not document.startswith(b"{"):
                raise Complaint("the server answered with a page, not as a model", 404)
            return [_parsed(document), DONE]
        return events


class AwsEventStream:
    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[Json]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(chunk)
        try:
            frames = list(self._buffer)
        except ParserError as error:
            raise ValueError("a damaged frame") from error
        events = []
        for frame in frames:
            payload = _parsed(frame.payload or b"{}")
            if frame.headers.get(":message-type") != "event":
                kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                raise Complaint(
                    {"message": frame.headers.get(":error-message"), **payload, "type": kind}
                )
            if "bytes" in payload:
                events.append(_parsed(base64.b64decode(payload["bytes"])))
        return events


def _parsed(data: bytes | bytearray) -> Json:
    event: Json = json.loads(data.decode(errors="replace"))
    return event
