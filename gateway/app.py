"""The composition root: builds every part, starts them, and stops them in the right order."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from channels.base import Channel, MenuEntry
from config.clock import Clock
from config.errors import SetupError
from config.paths import Home
from config.settings import API, BUILT_IN, TERMINAL, WEB, Settings
from gateway import contact, links, plugins
from gateway.admission import Admission
from gateway.agents import Agent, agents_of
from gateway.browser import Browsers
from gateway.budget.ledger import Tab
from gateway.budget.meter import Budgets
from gateway.commands import Commands
from gateway.commands.asks import AskCommands
from gateway.commands.conversation import ConversationCommands
from gateway.commands.history import HistoryCommands
from gateway.commands.information import InformationCommands
from gateway.commands.jobs import JobCommands
from gateway.commands.knowledge import KnowledgeCommands, skill_menu
from gateway.commands.mcp import McpCommands
from gateway.commands.nodes import NodeCommands
from gateway.commands.permissions import PermissionCommands
from gateway.commands.sessions import SessionCommands
from gateway.commands.spending import SpendingCommands
from gateway.commands.team import TeamCommands
from gateway.commands.voice import VoiceCommands
from gateway.courier import Courier
from gateway.errands import JOBS
from gateway.health import Monitor
from gateway.inbox import Inbox
from gateway.items import ERRANDS, INBOX
from gateway.library import Library
from gateway.mcp import McpDesk
from gateway.nodes import frames
from gateway.nodes.link import Links
from gateway.pairing import Pairing
from gateway.people import Roster
from gateway.recovery import clear_up, keep_clearing_up
from gateway.routing import Router
from gateway.scheduling.cleaning import Cleaner
from gateway.scheduling.desk import Desk
from gateway.scheduling.hooks import Hooks
from gateway.scheduling.jobs import heartbeats_of
from gateway.scheduling.runner import Runner
from gateway.scheduling.scheduler import Routine, keep_time
from gateway.server import application, serving
from gateway.services import Basics, Services
from gateway.sessions import Sessions
from gateway.stations import DELIVERY_GRACE, Station, senders_for
from gateway.store import Store
from gateway.store.opening import open_store
from gateway.switchboard import Switchboard
from gateway.teams.groups import Teams
from gateway.terminals import Terminals
from gateway.toolkits import toolkits_of
from gateway.turns import Turns
from gateway.upkeep import Upkeep
from gateway.voice.listening import LISTENING, Listener
from gateway.voice.speaking import Speaker
from gateway.voice.speech import SPEECH
from gateway.web.access import Access
from gateway.web.api_channel import ApiChannel
from gateway.web.channel import WebChannel
from gateway.web.chats import Chats
from gateway.web.completions import Completions
from gateway.web.console import Console
from gateway.web.equipment import Equipment
from gateway.web.history import History
from gateway.workers import Workers
from runtime.loop import Loop
from runtime.mcp import CALLBACK
from runtime.media import Media
from runtime.models.base import Model, ModelError
from runtime.programs.pool import runtimes
from runtime.search.index import Index
from runtime.search.meaning import Meaning
from runtime.search.messages import MessageSearch
from runtime.search.notes import NoteSearch
from runtime.shell import Shell
from runtime.voice.voices import Voices
from workspaces.persona import seed

log = logging.getLogger(__name__)

_TURN_GRACE = 5.0
_MAX_VOICES = 8  # chats that are spoken to, and groups that are listened to
_MAX_ERRANDS, _MAX_JOBS = 32, 256  # turns that nobody waits for, and jobs being started


@dataclass(frozen=True)
class Gateway:
    contact: contact.Contact
    store: Store
    roster: Roster
    pairing: Pairing
    menu: Sequence[MenuEntry]
    shell: Shell
    couriers: Mapping[str, Courier]
    access: Access
    site: web.Application
    services: Services


@asynccontextmanager
async def running(
    settings: Settings, home: Home, clock: Clock, *, platforms: bool = True, turns: bool = True
) -> AsyncIterator[Gateway]:
    """Without `platforms` only the terminal is served; without `turns`, only commands."""
    async with AsyncExitStack() as stack:
        store = await open_store(settings.store, home, clock)
        stack.push_async_callback(store.close)
        models = await stack.enter_async_context(runtimes(home, clock))
        shell = Shell(home, os.environ)
        stack.push_async_callback(shell.close)
        index = Index(home.index)
        stack.push_async_callback(index.close)
        agents = agents_of(settings, home)
        token = await asyncio.to_thread(_furnish, settings, home, list(agents.values()))

        built, broken = await links.build(settings, store, clock) if platforms else ({}, {})
        media = Media(home.all_media, settings.media, clock)
        switchboard = Switchboard(store, clock)
        in_the_web, by_api = WebChannel(store, clock, home, media), ApiChannel(switchboard)
        watched: dict[str, Channel] = {TERMINAL: Terminals(switchboard), **built}
        channels: dict[str, Channel] = {**watched, WEB: in_the_web, API: by_api}
        can = {link: channel.can for link, channel in channels.items()}
        couriers = {name: Courier(channel, store, clock) for name, channel in channels.items()}
        stations = {link: Station(link, couriers[link]) for link in built}
        roster, sessions = Roster(settings, store), Sessions(settings, store)
        pairing, monitor = Pairing(store, roster), Monitor(store, clock, watched, broken, stations)
        router = Router(settings, roster, {link: each.thread_word for link, each in can.items()})
        budgets = Budgets(settings, Basics(store, clock, roster))
        stack.push_async_callback(budgets.close)
        meaning = Meaning(settings.memory, index, clock, budgets.meter(Tab()))
        library = Library(store, sessions, home, MessageSearch(index, meaning))
        voices = Voices(home, clock)
        stack.push_async_callback(voices.close)
        browsers = Browsers(clock)
        stack.push_async_callback(browsers.close)
        teams = Teams(settings, agents)
        services = Services(
            store,
            clock,
            roster,
            sessions,
            router,
            teams,
            library,
            couriers,
            voices,
            media,
            browsers,
        )
        tools = plugins.tools()
        mcp = McpDesk(services, home, agents, lasting=platforms)
        stack.push_async_callback(mcp.close)
        notes = NoteSearch(index, meaning)
        toolkits = toolkits_of(settings, tools, shell, notes, clock, mcp.shelves)
        heartbeats = heartbeats_of(agents.values(), sessions.zone.key)
        commands = Commands(
            ConversationCommands(store, sessions).commands
            + InformationCommands(store, sessions, monitor).commands
            + HistoryCommands(store, sessions, models).commands
            + KnowledgeCommands(sessions.zone).commands
            + SessionCommands(services).commands
            + AskCommands(store, agents).commands
            + PermissionCommands(store, sessions, shell).commands
            + JobCommands(Desk(services, heartbeats), toolkits).commands
            + SpendingCommands(store, budgets).commands
            + TeamCommands(services).commands
            + VoiceCommands(sessions).commands
            + McpCommands(mcp, services).commands
            + NodeCommands(services).commands
            + pairing.commands,
            {link: each.command_hint for link, each in can.items()},
        )
        menu = await asyncio.to_thread(_menu, commands, agents[settings.default_agent])
        admission = Admission(services, pairing, commands)
        upkeep = Upkeep(services, models, Loop(tools), toolkits, budgets, settings.memory.reviews)
        taker = Turns(services, models, Loop(tools), toolkits, budgets)
        inbox = Inbox(services, agents, taker, upkeep)
        hooks = Hooks(settings, services, agents, heartbeats)

        access = Access(settings.gateway, token, store, clock)
        self_guarding = [
            web.post("/hooks/{name}", hooks.handle),
            web.get(CALLBACK, mcp.signed_in, allow_head=False),
            web.get(frames.PATH, Links(services, access.is_from_the_app).connect),
        ]
        guarded = [
            *Chats(services, admission, in_the_web, access).routes,
            *Console(services, admission, budgets, list(heartbeats.values())).routes,
            *History(services).routes,
            *Equipment(services, mcp).routes,
            *Completions(services, admission, by_api).routes,
        ]
        site = application(access, monitor, menu, self_guarding, guarded)

        # Undone in reverse: stop receiving, finish turns, deliver their replies, then hang up.
        access.url = url = await stack.enter_async_context(serving(settings.gateway, site))
        mcp.serve_at(url)
        for channel in channels.values():
            stack.push_async_callback(channel.close)
        senders = [senders_for(name, couriers[name]) for name in BUILT_IN]
        stack.push_async_callback(_stop_sending, senders, list(stations.values()))
        if turns:
            await clear_up(store, budgets)
            _spawn(stack, keep_clearing_up(store, budgets, clock))
            workers = [Workers(store, clock, INBOX, inbox.work, settings.gateway.max_turns)]
            routines: list[Routine] = []
            if platforms:  # a short visit starts nothing that it could not finish
                runner = Runner(services, agents, toolkits, heartbeats)
                cleaner = Cleaner(services, settings.sessions.keep_for)
                routines = [cleaner.routine, *runner.routines]
                listener = Listener(services, budgets, admission.accept_heard)
                workers += [
                    Workers(store, clock, SPEECH, Speaker(services, budgets).work, _MAX_VOICES),
                    Workers(store, clock, LISTENING, listener.work, _MAX_VOICES),
                    Workers(store, clock, ERRANDS, inbox.work, _MAX_ERRANDS),
                    Workers(store, clock, JOBS, runner.work, _MAX_JOBS),
                    Workers(store, clock, cleaner.routine.lane.queue, cleaner.work, 1),
                ]
            stack.push_async_callback(_stop, workers, _TURN_GRACE)
            _spawn(stack, keep_time(services, routines, clock.now()))
            for agent in agents.values():
                if agent.id == settings.default_agent or agent.runtime != "roost":
                    _spawn(stack, _warm_up(models[agent.runtime].get(agent.model)))
        for link, channel in channels.items():
            accept = partial(admission.accept, account=link.partition(":")[2] or "default")
            receive = partial(links.receive, link, channel, accept, menu, clock)
            if station := stations.get(link):
                station.start(receive, url)
            else:
                _spawn(stack, receive())
        stack.push_async_callback(_stop_receiving, list(stations.values()))
        here = contact.Contact(url=url, token=token)
        stack.callback(os.close, await asyncio.to_thread(contact.announce, home, here))
        yield Gateway(here, store, roster, pairing, menu, shell, couriers, access, site, services)


def _furnish(settings: Settings, home: Home, agents: Sequence[Agent]) -> str:
    try:
        for agent in agents:
            seed(agent.persona.folder, agent.persona.name)
        return contact.token_for(settings.gateway, home)
    except OSError as error:
        raise SetupError(
            f"Cannot write in {home.root}: {error.strerror}. Check its disk space and permissions."
        ) from None


def _menu(commands: Commands, agent: Agent) -> list[MenuEntry]:
    taken = {entry.name for entry in commands.menu}
    return commands.menu + skill_menu(agent.private_workspace(), taken)


async def _stop_receiving(stations: Sequence[Station]) -> None:
    await asyncio.gather(*(each.stop_receiving() for each in stations))


async def _stop(workers: Sequence[Workers], grace: float) -> None:
    await asyncio.gather(*(each.stop(grace) for each in workers))


async def _stop_sending(senders: Sequence[Workers], stations: Sequence[Station]) -> None:
    draining = (each.stop(DELIVERY_GRACE, drain=True) for each in senders)
    await asyncio.gather(*draining, *(each.stop() for each in stations))


def _spawn(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    stack.push_async_callback(stop)


async def _warm_up(model: Model) -> None:
    """Loading a model's SDK takes seconds; better now than during the first message."""
    try:
        await model.profile()
    except ModelError as error:
        log.error("%s", error)
