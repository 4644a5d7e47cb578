"""The front door: decides what an arrival becomes, and stores that in one commit."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from channels.base import NotStored
from channels.messages import Arrival, ChatMoved, Inbound, Press
from config.clock import MINUTE
from config.ids import derived_id
from config.rights import Rights
from config.settings import WEB
from gateway import attention, chatlog, directory, traces
from gateway.commands import Call, Command, Commands, Declined, Outcome
from gateway.commands.knowledge import with_its_skill
from gateway.commands.stopping import Work
from gateway.items import InboxItem, Origin, Received, account_of, key_of
from gateway.observing import arrivals
from gateway.observing.arrivals import Allowance
from gateway.outbox import Post, newest_preview_key
from gateway.pairing import Pairing
from gateway.people import Standing, follow_move, note_owner_chat
from gateway.services import Services
from gateway.store import Add, Change, Delete, Put, StoreUnavailable, once, seen_key
from gateway.teams import hops, waking
from gateway.teams.groups import Team
from gateway.voice import listening
from gateway.wording import EDITED

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Admission:
    services: Services
    pairing: Pairing
    commands: Commands
    _allowance: Allowance = field(default_factory=Allowance)

    async def accept(self, arrival: Arrival, account: str = "default") -> None:
        """Returns only once whatever the arrival leads to is stored."""
        if account != "default" and not isinstance(arrival, ChatMoved):
            arrival = arrival.at(account=account)
        try:
            if isinstance(arrival, ChatMoved):
                await self.services.store.commit(follow_move(arrival))
            elif isinstance(arrival, Press):
                await self._admit(self._as_command(arrival), card=arrival.message_id)
            else:
                await self._admit(_with_spoken_words(arrival))
        except StoreUnavailable as error:
            raise NotStored(str(error)) from error

    async def accept_heard(self, message: Inbound) -> None:
        """A voice note from a group again, once it has been listened to."""
        await self._admit(message, is_heard=True)

    async def command(self, message: Inbound) -> str:
        """Carry out an owner's command and return its reply, or raise `Declined`."""
        found = self.commands.find(message.text)
        standing = await self.services.roster.standing(message.chat, message.sender)
        assert found and standing.rights is Rights.OWNER
        outcome = await found[0].run(await self._call(message, standing, found[1]))
        released = [change for held in outcome.released for change in await self._release(held)]
        if not await self.services.store.commit(*outcome.changes, *released):
            raise Declined("That has just been settled elsewhere.")
        for topic in outcome.topics:
            await self.services.store.signal(topic)
        return outcome.reply

    def _as_command(self, press: Press) -> Inbound:
        """A button holds a command, so a tap can do nothing that its sender could not type."""
        return Inbound(
            id=f"press-{press.id}",
            chat=press.chat,
            sender=press.sender,
            text=press.data if self.commands.find(press.data) else "/help",
            sent_at=self.services.clock.now(),
            mentioned=True,
        )

    async def _admit(
        self, message: Inbound, card: str | None = None, *, is_heard: bool = False
    ) -> None:
        store, now = self.services.store, self.services.clock.now()
        outcome = await self._judge(message, card, is_heard)
        note = arrivals.Arrival.of(
            message,
            outcome.verdict,
            id=_id_of(message),
            at=now,
            process=store.process.name,
            command=outcome.command,
            lanes=arrivals.lanes_in(outcome.changes),
        )
        seen = note.id + " heard" * is_heard
        if not outcome.changes:
            await self._pass_over(note)
        elif await store.commit(*once(seen), *outcome.changes, note.saving()):
            self.services.telemetry.arrived(note, message.text)
            for topic in outcome.topics:
                await store.signal(topic)
        elif not self._comes_twice(message):
            verdict = "repeat" if await store.read(seen_key(seen)) else "overtaken"
            await self._pass_over(note.model_copy(update={"verdict": verdict, "command": ""}))

    async def _pass_over(self, note: arrivals.Arrival) -> None:
        """For a message that has left nothing else to store. A full disk must not hold it up."""
        self.services.telemetry.arrived(note, "")
        if self._allowance.covers(note):
            with suppress(StoreUnavailable):
                await self.services.store.commit(note.saving())
                await self._tell_of_a_list(note)

    async def _tell_of_a_list(self, note: arrivals.Arrival) -> None:
        """Whoever wonders why a group gets no answer looks in the log first."""
        if note.verdict in ("chat_not_admitted", "bot") and await self.services.store.commit(
            *once(f"logged:{note.address} {note.verdict}", 10 * MINUTE)
        ):
            facts = {"chat": str(note.address), "trace": note.id, "verdict": note.verdict}
            log.info(
                "Ignored a message in chat %s: %s.", note.address.chat, note.meaning, extra=facts
            )

    def _comes_twice(self, message: Inbound) -> bool:
        courier = self.services.couriers.get(message.chat.address.via)
        return bool(message.mentioned and courier and courier.channel.can.doubles_mentions)

    async def _judge(self, message: Inbound, card: str | None, is_heard: bool) -> Outcome:
        chat, standing = (
            message.chat,
            await self.services.roster.standing(message.chat, message.sender),
        )
        team = self.services.teams.in_chat(chat, standing.chat_id)
        if team:
            ear = self.services.teams.account_of(team.ids[0], chat.address.channel)
            if chat.address.account != ear and not card:
                return Outcome(verdict="other_bot")  # each of them gets it, and one takes it
            message = message.model_copy(update={"agent": team.ids[0]})
        if message.sender.is_bot:
            return await self._from_a_bot(message, standing, team)
        if message.event != "message" and not standing.admitted:
            return Outcome(verdict="stranger" if chat.kind == "dm" else "chat_not_admitted")
        if message.event == "reaction":
            return await self._note_reaction(message, standing)
        if chat.kind == "dm" and standing.rights is not Rights.OWNER:
            if paired := await self.pairing.redeem(message):
                return Outcome(changes=paired, verdict="paired")
            if not standing.admitted:
                return Outcome(
                    changes=await self.pairing.meet_stranger(message), verdict="stranger"
                )
        if message.agent and message.agent not in self.services.teams.agents:
            known = ", ".join(self.services.teams.agents)
            return _refusal(
                message, "no_such_agent", f"There is no such agent. Choose one of: {known}."
            )

        found = self._command_in(message)
        call = await self._call(message, standing, found[1] if found else message.text)
        admitting = found and found[0] in self.pairing.commands and standing.rights is Rights.OWNER
        if not (standing.admitted or admitting):
            by_an_owner = message.mentioned and standing.rights is Rights.OWNER
            offer = await self.pairing.offer_group(message) if by_an_owner else []
            return Outcome(changes=offer, verdict="chat_not_admitted")
        named = await waking.addressed(self.services, team, message) if team and not found else []
        by_name = None if team else call.agent
        is_for_us = (
            found or named or await attention.is_addressed(self.services.store, message, by_name)
        )
        is_unsettled = not (found or named or is_heard) and (team or not is_for_us)
        if is_unsettled and listening.is_worth_hearing(message, call.agent):
            count, refusal = await self._flood_check(message, call.item.origin.rights)
            if refusal:
                return Outcome(changes=count, verdict="flood")
            hearing = listening.hearing(message, call.item)
            return Outcome(changes=[*count, hearing], verdict="listening")
        if not is_for_us:
            return Outcome(changes=self._heard(message, call), verdict="not_addressed")
        if team and not (found or named):
            named = [await waking.by_default(self.services, team, message, call.key)]

        rights = call.item.origin.rights
        count, refusal = ([], None) if is_heard else await self._flood_check(message, rights)
        if refusal:
            outcome = refusal
        elif found:
            outcome = await self._run(found[0], call, card)
            outcome = replace(outcome, verdict="command", command=f"/{found[0].name}")
        else:
            outcome = await self._wake(message, standing, call, named)
        return replace(outcome, changes=[*count, *outcome.changes])

    async def _from_a_bot(self, message: Inbound, standing: Standing, team: Team | None) -> Outcome:
        """One that a team allows is a guest who gives no commands, and each wake is a hop."""
        if not (
            team and message.sender.id in team.settings.allow_bots and message.event == "message"
        ):
            return Outcome(verdict="bot")
        standing = replace(standing, rights=Rights.GUEST)
        call = await self._call(message, standing, message.text)
        named = await waking.addressed(self.services, team, message)
        if not (named := named or team.ids[:1] * message.mentioned):
            return Outcome(changes=self._heard(message, call), verdict="not_addressed")
        root = await hops.root_for_a_bot(self.services.store, call.key)
        origin = call.item.origin.model_copy(update={"root": root})
        if await hops.is_used_up(self.services, origin):
            await self.services.store.commit(*hops.stopping(self.services, origin))
            return Outcome(changes=self._heard(message, call), verdict="hop_limit")
        outcome = await self._wake(message, standing, call, named, root)
        return replace(outcome, changes=[*outcome.changes, hops.counting(origin)])

    async def _call(self, message: Inbound, standing: Standing, text: str) -> Call:
        rights, item_id = standing.rights or Rights.GUEST, _id_of(message)
        to = await self.services.router.route(message, rights, standing.chat_id)
        team = self.services.teams.in_chat(message.chat, standing.chat_id)
        origin = Origin(
            sender=message.sender,
            rights=rights,
            audience=to.audience,
            chat=message.chat,
            accounts=(
                f"agent:{to.agent}",
                f"person:{account_of(message.chat, message.sender)}",
                f"chat:{message.chat.address.channel}:{standing.chat_id}",
            ),
            root=item_id,
            team=team.name if team else None,
            by_voice=bool(message.voice_notes),
        )
        if message.shared:
            text = f"[Shared {message.shared}]\n{text}".strip()
        if message.event == "edit":
            text = EDITED + text
        if message.unreadable:
            text = f"[Sent {message.unreadable}, which you cannot open.]\n{text}".strip()
        said_something = text.strip() or message.text or message.attachments
        item = InboxItem(
            id=item_id,
            agent=to.agent,
            origin=origin,
            at=self.services.clock.now(),
            message_id=message.id,
            text=text if said_something else "[Called you, and said nothing else.]",
            attachments=tuple(Received(**dict(each)) for each in message.attachments),
            quote=message.quote,
            partial=message.partial,
        )
        others = tuple(
            key_of(each, to.key) for each in (team.ids if team else ()) if each != to.agent
        )
        agent = self.services.teams.agents[to.agent]
        return Call(self.services, item, to.key, agent, teammates=others)

    def _command_in(self, message: Inbound) -> tuple[Command, str] | None:
        if message.event != "message" or any(each.heard for each in message.attachments):
            return None
        is_call = message.mentioned and not (message.quote or message.attachments)
        is_call &= message.chat.address.channel != WEB  # where every message is for the agent
        return self.commands.find(message.text, bare=is_call)

    async def _note_reaction(self, message: Inbound, standing: Standing) -> Outcome:
        """It wakes nobody: the agent learns of it with the next message."""
        target = f"“{message.quote.text[:100]}”" if message.quote else f"message {message.id}"
        call = await self._call(message, standing, f"[Reacted with {message.text} to {target}]")
        count, refusal = await self._flood_check(message, call.item.origin.rights)
        if refusal:
            return Outcome(verdict="flood")
        if message.chat.kind != "dm":
            return Outcome(changes=[*count, self._logged(message, call)], verdict="noted")
        note = call.item.model_copy(update={"kind": "note"})
        return Outcome(changes=[*count, note.enqueue(call.key)], verdict="noted")

    async def _flood_check(
        self, message: Inbound, rights: Rights
    ) -> tuple[list[Change], Outcome | None]:
        """Counts by when messages were sent, so that a backlog after downtime is no flood."""
        if rights is Rights.OWNER:
            return [], None
        own = self.services.roster.settings_for(message.chat.address)
        limit = own.messages_per_minute if own else 0
        sender = account_of(message.chat, message.sender)
        key = f"flood:{sender}:{int(message.sent_at // MINUTE)}"
        found = await self.services.store.read(key, f"{key}:told")
        counted = int(found[key].value) if key in found else 0
        count: list[Change] = [Add(key, ttl=5 * MINUTE)]
        if counted < limit or (counted <= 2 * limit and message.text.strip(" /") == "stop"):
            return count, None
        if f"{key}:told" in found:
            return count, Outcome(verdict="flood")
        count.append(Put(f"{key}:told", "", ttl=5 * MINUTE))
        log.warning("%s sent over %d messages in a minute; ignoring the rest", sender, limit)
        told = f"That is more than {limit} messages in a minute, so I am skipping this one and any "
        return count, _refusal(message, "flood", f"{told}more until the minute is over.")

    async def _run(self, command: Command, call: Call, card: str | None) -> Outcome:
        item = call.item
        reply = Post(
            chat=item.origin.chat,
            text="",
            reply_to=None if card else item.message_id,
            trace=traces.command_key(item.id),
        )
        try:
            if not item.origin.rights.covers(command.rights):
                trusted = " or a trusted person" * (command.rights is Rights.TRUSTED)
                raise Declined(f"Only an owner{trusted} can use /{command.name}.")
            outcome = await command.run(replace(call, tapped=bool(card)))
        except Declined as reason:
            refusal = reply.model_copy(update={"text": str(reason), "tone": "error"})
            return Outcome(changes=[refusal.enqueue(item.id, "command")])
        changes = list(outcome.changes)
        if outcome.reply:
            reply = reply.model_copy(update={"text": outcome.reply, "overwrites": card})
            changes.append(reply.enqueue(item.id, "command"))
        for held in outcome.released:
            changes += await self._release(held)
        return Outcome(changes=changes, signals=outcome.signals)

    async def _release(self, held: Inbound) -> list[Change]:
        standing = await self.services.roster.standing(held.chat, held.sender)
        if found := self._command_in(held):
            call = await self._call(held, standing, found[1])
            return (await self._run(found[0], call, None)).changes
        call = await self._call(held, standing, held.text)
        return (await self._wake(held, standing, call)).changes

    async def _wake(
        self,
        message: Inbound,
        standing: Standing,
        call: Call,
        members: Sequence[str] = (),
        root: str | None = None,
    ) -> Outcome:
        """In a team's chat, `members` answer one after another."""
        spoke = _as_a_root(message, call) if message.answer_in else []  # outside the thread too
        if members:
            message = message.model_copy(update={"agent": members[0]})
        if message.answer_in:
            message = message.at(thread=message.answer_in)
        if members or message.answer_in:
            call = await self._call(message, standing, message.text)
            origin = call.item.origin.model_copy(update={"root": root or call.item.id})
            theirs = {"origin": origin, "then": tuple(members[1:])}
            call = replace(call, item=call.item.model_copy(update=theirs))
        courier = self.services.couriers.get(message.chat.address.via)
        follows = bool(courier and courier.channel.can.follows_threads)
        outcome = await self._queue(message, call)
        changes = [*outcome.changes, *self._heard(message, call, members or [call.agent.id])]
        changes += spoke
        changes += waking.expecting_the_rest(message, members) if members else []
        changes += attention.woken_by(message, follows_threads=follows)
        if not message.chat.transient:
            changes.append(directory.remembering(call.key, call.item))
            if call.item.origin.private:
                changes.append(note_owner_chat(message.chat, message.sender))
        return replace(outcome, changes=changes)

    async def _queue(self, message: Inbound, call: Call) -> Outcome:
        """An edit stops the work on what it corrects, if nothing else is under way."""
        if message.event != "edit":
            return Outcome(changes=[(await with_its_skill(call)).enqueue(call.key)])
        edit = call.item.model_copy(update={"kind": "edit"}).enqueue(call.key)
        work = await Work.in_session(call)
        if [item.message_key for item in work.items] != [call.item.message_key]:
            return Outcome(changes=[edit])
        return Outcome(changes=[*work.interrupting(), edit], signals=work.signals())

    def _heard(self, message: Inbound, call: Call, woken: Sequence[str] = ()) -> list[Change]:
        changes: list[Change] = [Delete(newest_preview_key(message.chat.address))]
        if message.chat.kind != "dm":
            changes.append(self._logged(message, call, woken))
        return changes + _as_a_root(message, call)

    def _logged(self, message: Inbound, call: Call, woken: Sequence[str] = ()) -> Change:
        line = chatlog.Line(
            speaker=message.sender.name,
            text=call.item.text or f"[{', '.join(a.what for a in message.attachments)}]",
            item=call.item.id,
            message_id=message.id,
            seen_by=tuple(woken),
        )
        return chatlog.record(call.key, line)


def _as_a_root(message: Inbound, call: Call) -> list[Change]:
    is_one = call.item.origin.team and not message.sender.is_bot
    return [hops.person_spoke(call.key, call.item.id)] if is_one else []


def _with_spoken_words(message: Inbound) -> Inbound:
    """A recording that comes with no text is taken as what its sender has to say."""
    if message.text or not message.attachments:
        return message
    attachments = (
        a.model_copy(update={"kind": "voice"}) if a.kind == "audio" and not a.borrowed else a
        for a in message.attachments
    )
    return message.model_copy(update={"attachments": tuple(attachments)})


def _id_of(message: Inbound) -> str:
    address = message.chat.address
    return derived_id(
        address.channel, address.account, address.chat, message.bot, message.id, message.revision
    )


def _refusal(message: Inbound, verdict: arrivals.Ignored, text: str) -> Outcome:
    post = Post(chat=message.chat, text=text, tone="error", reply_to=message.id)
    return Outcome(changes=[post.enqueue(_id_of(message), "refusal")], verdict=verdict)
