"""How the gateway is doing, for probes and for people."""

from collections.abc import Mapping
from dataclasses import dataclass

from channels.base import Channel, Health
from config.clock import DAY, Clock
from config.frozen import Frozen
from gateway.delivery import FAILURES, Failure
from gateway.errands import JOBS
from gateway.items import ERRANDS, INBOX
from gateway.outbox import outbox_queue
from gateway.store import Store
from gateway.voice.listening import LISTENING
from gateway.voice.speech import SPEECH


class Report(Frozen):
    at: float
    store_problem: str | None
    channels: dict[str, Health]
    unanswered: int
    errands: int  # jobs, heartbeats and hooks that are due or under way
    undelivered: dict[str, int]
    refused: tuple[Failure, ...]  # in the last day

    def lines(self) -> list[str]:
        lines = [f"Store: cannot write ({self.store_problem})"] if self.store_problem else []
        for name, health in self.channels.items():
            facts: list[str] = [health.state]
            if health.last_contact:
                facts.append(f"last contact {max(self.at - health.last_contact, 0):.0f} s ago")
            if count := self.undelivered.get(name):
                facts.append(f"{count} to deliver")
            lines.append(f"{name.title()}: {', '.join(facts)}. {health.detail}".rstrip(". "))
        if self.refused:
            last = self.refused[-1]
            lines.append(
                f"Refused in the last day: {len(self.refused)}; latest to {last.to}: {last.reason}"
            )
        return lines


@dataclass(frozen=True)
class Monitor:
    store: Store
    clock: Clock
    channels: Mapping[str, Channel]
    broken: Mapping[str, Health]  # those that could not be built

    def states(self) -> dict[str, str]:
        """One word for each part, which is all that a probe without the token gets to see."""
        store = "failed" if self.store.problem else "connected"
        return {"store": store} | {name: health.state for name, health in self._healths().items()}

    async def report(self) -> Report:
        now, backlog = self.clock.now(), await self.store.backlog()
        entries = await self.store.read_log(FAILURES)
        failures = (Failure.model_validate_json(entry.body) for entry in entries)
        return Report(
            at=now,
            store_problem=self.store.problem,
            channels=self._healths(),
            unanswered=sum(backlog.get(queue, 0) for queue in (INBOX, LISTENING, SPEECH)),
            errands=backlog.get(ERRANDS, 0) + backlog.get(JOBS, 0),
            undelivered={name: backlog.get(outbox_queue(name), 0) for name in self.channels},
            refused=tuple(
                failure.model_copy(update={"post": None})
                for failure in failures
                if failure.at > now - DAY
            ),
        )

    def _healths(self) -> dict[str, Health]:
        return {name: channel.health() for name, channel in self.channels.items()} | {**self.broken}
