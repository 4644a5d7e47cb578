"""The chat's screen: finished messages scroll away above a live area with the input line.

A reply in progress lives only in that area, cut to fit, and is printed once when it is final.
So the scrollback holds each message exactly once, however long or often revised it was.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from channels.base import MenuEntry
from channels.messages import Outbound
from channels.terminal.plain import choices
from channels.terminal.rendering import draft_lines, markdown_lines, styled_lines
from config.clock import Clock, Timer

Activity = Literal["idle", "working", "reconnecting"]

_HINT = "/help lists commands · Alt-Enter adds a line · Ctrl-D leaves"
_LABELS = {"working": "Working · Ctrl-C stops", "reconnecting": "Reconnecting to the gateway"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MAX_ECHO = 4_000  # characters of a paste that are shown again
_LINES_PER_WRITE = 200
_STYLE = Style.from_dict(
    {
        "prompt": "bold ansicyan",
        "status": "dim",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:default reverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default fg:default nodim",
        "scrollbar.background": "bg:default",
        "scrollbar.button": "bg:default",
    }
)


class _Commands(Completer):
    def __init__(self, commands: Sequence[MenuEntry]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for command in self._commands:
            if typed and f"/{command.name}".startswith(typed):
                yield Completion(f"/{command.name}", -len(typed), display_meta=command.description)


class Screen:
    def __init__(
        self,
        commands: Sequence[MenuEntry],
        activity: Callable[[], Activity],
        history_file: Path | None,
        clock: Clock,
    ) -> None:
        self._activity = activity
        self._clock = clock
        self._draft: list[str] = []
        self._typed: asyncio.Queue[str | None] = asyncio.Queue()
        self._printing = asyncio.Lock()
        self._next_frame: Timer | None = None
        self._input = Buffer(
            history=FileHistory(history_file) if history_file else InMemoryHistory(),
            completer=_Commands(commands),
            complete_while_typing=True,
        )
        output = Vt100_Output.from_pty(sys.stdout)
        output.enable_cpr = False  # nothing here needs the cursor's row, and not all terminals tell
        self._app: Application[None] = Application(
            layout=self._layout(),
            key_bindings=self._keys(),
            style=_STYLE,
            erase_when_done=True,
            after_render=self._animate,
            output=output,
        )

    async def run(self, take: Callable[[str], Awaitable[None]], title: str) -> None:
        """Hand each line that is entered to `take`, until the user leaves."""
        heading = styled_lines(title, "bold", self._width) + styled_lines(_HINT, "dim", self._width)
        await self._print(lambda: heading)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._edit())
            while (text := await self._typed.get()) is not None:
                await take(text)

    async def _edit(self) -> None:
        with suppress(EOFError):  # the terminal has gone
            # Signals and the loop's error handler stay with a gateway that may share this loop.
            await self._app.run_async(handle_sigint=False, set_exception_handler=False)
        self._typed.put_nowait(None)

    def leave(self) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit()

    async def show(self, message: Outbound) -> None:
        text, width = message.piece.text, self._width

        def render() -> list[str]:
            if message.tone == "error":
                lines = styled_lines(text, "red", width)
            else:
                lines = markdown_lines(text, width)
            for choice in choices(message):
                lines += styled_lines(f"  {choice}", "cyan", width)
            return lines

        await self._print(render, replaces_draft=message.tone != "notice")

    async def echo(self, text: str) -> None:
        if len(text) > _MAX_ECHO:
            text = f"{text[:_MAX_ECHO]}… ({len(text):,} characters)"
        quoted, width = "› " + text.replace("\n", "\n  "), self._width
        await self._print(lambda: styled_lines(quoted, "bold cyan", width))

    async def draft(self, text: str) -> None:
        self._draft = await asyncio.to_thread(draft_lines, text, self._width) if text else []
        self._app.invalidate()

    @property
    def _width(self) -> int:
        return self._app.output.get_size().columns - 1

    async def _print(self, render: Callable[[], list[str]], replaces_draft: bool = False) -> None:
        # Not prompt_toolkit's `in_terminal`, during which keys would be echoed into the reply.
        async with self._printing:
            lines = [*await asyncio.to_thread(render), ""]
            if replaces_draft:
                self._draft = []
            for start in range(0, len(lines), _LINES_PER_WRITE):
                batch = lines[start : start + _LINES_PER_WRITE]
                self._app.renderer.erase()
                self._app.output.write_raw("\n".join(batch) + "\n")
                self._app.output.flush()
                self._app.invalidate()
                await asyncio.sleep(0)

    def _layout(self) -> Layout:
        def prefix(line: int, wraps: int) -> StyleAndTextTuples:
            return [("class:prompt", "  " if line or wraps else "› ")]

        typing = Window(
            BufferControl(self._input),
            height=Dimension(min=1, max=10),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=prefix,
        )
        draft = Window(FormattedTextControl(self._visible_draft), dont_extend_height=True)
        status = Window(FormattedTextControl(self._status), dont_extend_height=True)
        parts = [
            ConditionalContainer(draft, Condition(lambda: bool(self._draft))),
            ConditionalContainer(status, Condition(lambda: self._activity() != "idle")),
            typing,
            CompletionsMenu(max_height=10),
        ]
        return Layout(HSplit(parts), focused_element=typing)

    def _visible_draft(self) -> ANSI:
        room = self._app.output.get_size().rows - 3 - min(self._input.document.line_count, 10)
        return ANSI("\n".join(self._draft[-max(room, 1) :]) + "\n")

    def _status(self) -> StyleAndTextTuples:
        frame = _SPINNER[int(self._clock.monotonic() * 10) % len(_SPINNER)]
        return [("class:status", f"{frame} {_LABELS.get(self._activity(), '')}")]

    def _animate(self, app: Application[None]) -> None:
        if self._next_frame:
            self._next_frame.cancel()
        if self._activity() != "idle":
            self._next_frame = self._clock.call_later(0.1, app.invalidate)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def send(_: KeyPressEvent) -> None:
            text = self._input.text.strip("\n").rstrip()
            self._input.reset(append_to_history=bool(text))
            if text:
                self._typed.put_nowait(text)

        @keys.add("escape", "enter")
        def add_line(_: KeyPressEvent) -> None:
            self._input.insert_text("\n")

        @keys.add("c-c")
        def stop_or_clear(_: KeyPressEvent) -> None:
            if self._activity() == "working":
                self._typed.put_nowait("/stop")
            else:
                self._input.reset()

        @keys.add("c-d", filter=Condition(lambda: not self._input.text))
        def leave(_: KeyPressEvent) -> None:
            self.leave()

        return keys
