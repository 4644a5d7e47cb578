"""Runs a model's tool calls so that each gets exactly one recorded result."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from itertools import groupby

from runtime.history import INTERRUPTED, shortened
from runtime.messages import ToolCall, ToolResult
from runtime.tools.base import Tool, ToolError
from runtime.transcript import CallStarted
from runtime.turn import Turn

log = logging.getLogger(__name__)
_MAX_RESULT = 100_000


async def run_calls(turn: Turn, tools: Mapping[str, Tool]) -> AsyncIterator[ToolCall | ToolResult]:
    """Neighbouring calls that only read run together; the others keep their order."""

    def company(call: ToolCall) -> str:
        return "readers" if call.name in tools and tools[call.name].effect == "read" else call.id

    for _, group in groupby(turn.transcript.open_calls, company):
        calls = list(group)
        for call in calls:
            yield call
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(_settle(turn, call, tools)) for call in calls]
        for task in running:
            yield task.result()


async def _settle(turn: Turn, call: ToolCall, tools: Mapping[str, Tool]) -> ToolResult:
    try:
        tool = await _clear(turn, call, tools)
        text, failed = await _invoke(turn, call, tool), False
    except ToolError as error:
        text, failed = str(error), True
    text = shortened(text, _MAX_RESULT).encode(errors="replace").decode()
    result = ToolResult(call=call.id, text=text, failed=failed)
    await turn.transcript.append(result)
    return result


async def _clear(turn: Turn, call: ToolCall, tools: Mapping[str, Tool]) -> Tool:
    """The tool, once it is certain that this call may run, and has not run before."""
    started = CallStarted(call=call.id)
    if started in turn.transcript.latest_turn:
        raise ToolError(f"{INTERRUPTED} Check before you try again.")
    if not (tool := tools.get(call.name)):
        raise ToolError(f"There is no tool {call.name} here. Tools: {', '.join(tools) or 'none'}.")
    if call.malformed:
        raise ToolError("The arguments were not a valid JSON object.")
    rights = await turn.current_rights()
    if not (rights and rights.covers(turn.rights)):
        raise ToolError("The sender no longer has the rights that this turn began with.")
    if tool.effect == "unsafe":
        await turn.transcript.append(started)
    return tool


async def _invoke(turn: Turn, call: ToolCall, tool: Tool) -> str:
    try:
        return await tool(turn, call.arguments)
    except ToolError:
        raise
    except OSError as error:
        raise ToolError(f"{call.name} failed: {error.strerror or error}") from error
    except Exception as error:  # a faulty tool must not take the conversation down with it
        log.exception("The tool %s crashed", call.name)
        raise ToolError(f"{call.name} crashed with {type(error).__name__}.") from error
