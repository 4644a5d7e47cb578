"""Commands that only look: /status, /context, /team and /whoami."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

from channels.markdown import escape, prose
from gateway import asks
from gateway.commands import Call, Declined, Outcome
from gateway.health import Monitor
from gateway.items import InboxItem, inbox_lane, key_of
from gateway.sessions import Session, TranscriptUnreadable
from gateway.teams import tasks
from gateway.wording import counted, title_of
from runtime import history
from runtime.fitting import BYTES_PER_TOKEN
from runtime.messages import AssistantMessage, ToolResult
from runtime.models.base import ModelError
from runtime.models.names import label_of
from runtime.programs.pool import Runtimes
from runtime.transcript import Compaction, Entry, Snapshot

_MAX_COUNTED, _MAX_TASKS = 1_000, 30
_PARTS = {AssistantMessage: "My replies and calls", ToolResult: "Tool output"}


async def status(monitor: Monitor, call: Call) -> Outcome:
    agent, sessions = call.agent, call.services.sessions
    session, preferences = await sessions.find(call.key)
    lines = [f"Model: `{label_of(agent.model_for(preferences.model))}`"]
    if agent.runtime != "roost":
        lines.append(f"Runtime: {agent.runtime}")
    lines.append(f"Session: `{call.key}`")
    if session:
        lines += _figures(session, sessions.zone)
    mode = sessions.queue_mode(preferences, call.origin.chat.address.channel)
    lines.append(f"Queue: {mode}; {await _state(call, call.key)}")
    if call.origin.private:
        lines += map(prose, (await monitor.report()).lines())
    identity = await agent.identity()
    title = escape(f"{identity.emoji} {identity.name}".strip())
    return Outcome(f"**{title}**\n\n" + "\n".join(f"- {line}" for line in lines))


def _figures(session: Session, zone: ZoneInfo) -> list[str]:
    usage, began = session.usage, datetime.fromtimestamp(session.started_at, zone)
    cost = "" if usage.usd is None else f", ${usage.usd:.4f}"
    return [
        f"Began: {began:%a %d %b, %H:%M}; {counted(session.turns, 'turn')}",
        f"Context: {session.context_tokens:,} tokens",
        f"Used: {usage.prompt:,} in ({usage.cache_read:,} cached), {usage.output:,} out{cost}",
    ]


async def context(models: Runtimes, call: Call) -> Outcome:
    session, preferences = await call.services.sessions.find(call.key)
    if not session or (session.private and not call.origin.private):
        return Outcome("Nothing yet: this conversation has not begun.")
    try:
        entries = await call.services.sessions.entries(session)
        model = models[call.agent.runtime].get(call.agent.model_for(preferences.model))
        window = (await model.profile()).context_window
    except (TranscriptUnreadable, ModelError):
        raise Declined("I cannot tell just now; see /status.") from None
    parts = {name: round(size / BYTES_PER_TOKEN) for name, size in _sizes(entries).items() if size}
    total = sum(parts.values())
    lines = [f"About **{total:,}** of {window:,} tokens ({total / window:.0%}).", ""]
    lines += (f"- {name}: {tokens:,}" for name, tokens in parts.items())
    return Outcome("\n".join([*lines, "", "/compact makes room; /new starts afresh."]))


def _sizes(entries: list[Entry]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    if prompt := next((each for each in reversed(entries) if isinstance(each, Snapshot)), None):
        sizes["Persona, skills and notes"] = len(prompt.system.encode())
        sizes[f"{len(prompt.tools)} tools"] = prompt.size - len(prompt.system.encode())
    summary = sum(len(each.summary.encode()) for each in entries if isinstance(each, Compaction))
    sizes.update({"Summary": summary, "Messages": -summary})
    for message in history.messages_of(history.turns_of(entries)):
        sizes[_PARTS.get(type(message), "Messages")] += history.size([message])
    return sizes


async def team(call: Call) -> Outcome:
    store, found = call.services.store, call.services.teams.of(call.agent.id, call.origin)
    lines = []
    for member in found.members if found else (call.agent,):
        key, who = key_of(member.id, call.key), await member.identity()
        name = escape(f"{who.emoji} {who.name}")
        lines.append(f"- **{name}** (`@{member.id}`): {await _state(call, key)}")
        running = await tasks.running_under(store, key)
        visible = [t for t in running if t.cause.origin.audience == call.origin.audience]
        for task in sorted(visible, key=lambda t: t.assignment.lineage)[:_MAX_TASKS]:
            state = ", waiting for an answer" if await asks.still_open(store, task.key) else ""
            indent = "  " * len(task.assignment.lineage)
            lines.append(f"{indent}- {task.worker} `{task.id}`: {escape(task.title)}{state}")
    return Outcome("\n".join(lines))


async def _state(call: Call, key: str) -> str:
    store = call.services.store
    stored = await store.items(inbox_lane(key), _MAX_COUNTED)
    items = [item for item in map(InboxItem.load, stored) if item.wakes_the_model]
    state = "waiting for an answer" if await asks.still_open(store, key) else "idle"
    if items and (first := items[0]).turn:
        subject = first.origin.errand.title if first.origin.errand else title_of(first.text)
        is_ours = subject and first.origin.audience == call.origin.audience
        state = f"working on “{escape(subject)}”" if is_ours else "working"
    behind = sum(not item.turn for item in items)
    return f"{state}, {behind} waiting" if behind else state


async def whoami(call: Call) -> Outcome:
    origin, address = call.origin, call.origin.chat.address
    return Outcome(
        f"You are {escape(origin.sender.name)}, `{origin.person}`, with {origin.rights} rights. "
        f"This chat is `{address.channel}:{address.chat}`, and its session is `{call.key}`."
    )
