import asyncio
import json
import sqlite3
import tomllib
from contextlib import AsyncExitStack, closing
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from config import editing, loading
from config.environment import read_env
from config.errors import SetupError
from config.rights import Rights
from gateway import plugins
from gateway.cli import main
from gateway.importing.openclaw import import_openclaw
from gateway.importing.transcripts import Retelling
from gateway.importing.tree import Tree
from gateway.people import Member, add_member
from gateway.scheduling.jobs import all_jobs
from gateway.sessions import Sessions
from gateway.store import Delete
from gateway.store.opening import open_store
from runtime import history
from runtime.transcript import Transcript, parse
from tests.harness import GROUP, GUEST, OTHER_GUEST, OWNER
from tests.openclaw_state import OpenClawState, chained, job, looked_up, replied, said
from tests.redis_server import RedisServer
from workspaces.persona import seed

TOKEN = "123:telegram-token"
MAIN, GUESTS = "agent:main:main", f"agent:main:telegram:direct:{GUEST}"


@pytest.fixture
def old(tmp_path):
    state = OpenClawState(tmp_path / "user" / ".openclaw")
    yield state
    state.close()


@pytest.fixture
def bring(old, home, clock):
    return lambda **how: import_openclaw(old.root, home, clock, **how)


def configure(old, telegram=(), **more):
    table = {"botToken": TOKEN, "allowFrom": [OWNER], **dict(telegram)}
    old.write("openclaw.json", {"channels": {"telegram": table}} | more)


def loaded(home):
    return loading.load(home, {}, plugins.channel_settings())


def named(report, outcome):
    return {line.name: line.why for line in report.items if line.outcome == outcome}


async def stored(home, clock):
    """Jobs by name, and for each session what a model would be shown."""
    store = await open_store(loaded(home).store, home, clock)
    try:
        sessions, shown = Sessions(loaded(home), store), {}
        for session in await sessions.everything():
            messages = history.messages_of(history.turns_of(await sessions.entries(session)))
            is_current = (await sessions.find(session.key))[0] == session
            text = " ".join(message.text for message in messages)
            shown[session.key, session.audience, is_current] = text
        return {each.name: each for each in await all_jobs(store)}, shown
    finally:
        await store.close()


@pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("redis", marks=pytest.mark.needs("redis-server"))]
)
async def test_an_imported_home_carries_on(store, old, bring, roost, open_chats):
    home, telegram, model = roost.home, roost.telegram, roost.model
    provider = {"baseUrl": model.url, "apiKey": model.api_key, "api": "anthropic-messages"}
    configure(
        old,
        {"botToken": telegram.token, "apiRoot": telegram.url, "groups": {str(GROUP): {}}},
        agents={"defaults": {"model": {"primary": "anthropic/claude-opus-4-6"}}},
        models={"providers": {"anthropic": provider}},
        session={"dmScope": "per-channel-peer"},
        commands={"ownerAllowFrom": [f"telegram:{OWNER}"]},
    )
    old.insert("channel_pairing_allow_entries", "telegram", "default", str(GUEST))
    old.write("workspace/SOUL.md", "Speak like a lighthouse keeper.")
    old.write("workspace/MEMORY.md", "- The safe opens with 9-9-1")
    old.add_jobs(job("Basil", delivery={"mode": "announce", "channel": "telegram", "to": OWNER}))
    before_reset = [said("My bicycle is green"), replied("Nice."), {"type": "reset"}]
    talk = [said("My locker is 47x11"), *looked_up("on the left"), replied("Noted.")]
    old.add_session(f"agent:main:telegram:direct:{OWNER}", "s1", *before_reset, *talk)
    old.add_session(GUESTS, "s2", said("I like marzipan"), replied("Yum."), cold=True)
    in_group = [said("Picnic at noon"), *looked_up("The safe opens with 9-9-1"), replied("Fine.")]
    old.add_session(f"agent:main:telegram:group:{GROUP}", "s3", *in_group)
    editing.set_values(home, {"gateway.port": 0, "memory.embeddings": "off"})
    async with AsyncExitStack() as stack:
        if store == "redis":
            redis = await stack.enter_async_context(RedisServer(home.root.parent / "redis"))
            editing.set_values(home, {"store.url": redis.url})
        source = old.contents()
        await bring()
        assert old.contents() == source
        assert (home.state / "roost.db").exists() == (store == "sqlite")
        assert model.api_key not in home.config_file.read_text()
        assert telegram.token not in home.config_file.read_text()
        assert home.env_file.stat().st_mode & 0o777 == 0o600

        stack.push_async_callback(roost.stop)
        await roost.restart()

        async def known_to(user, chat=None, **how):
            assert "re: " in await roost.person(user, chat).asks("Well?", **how)
            words = "lighthouse", "9-9-1", "bicycle", "47x11", "on the left", "marzipan", "Picnic"
            return {word for word in words if word in json.dumps(model.requests[-1].body)}

        assert await known_to(OWNER) == {"lighthouse", "9-9-1", "47x11", "on the left"}
        assert await known_to(GUEST) == {"lighthouse", "marzipan"}
        assert await known_to(GUEST, GROUP, mention=True) == {"lighthouse", "Picnic"}
        model.calls("session_search", action="search", query="bicycle")
        await roost.person(OWNER).asks("What do I ride?")
        assert "My bicycle is green" in model.requests[-1].results[-1]
        await roost.skip_to("2030-05-01T10:00Z")
        await roost.person(OWNER).hears("Check the basil")
        assert not model.refused

        with pytest.raises(SetupError, match="Roost is running"):
            await bring()
        planned = await bring(dry_run=True)
        await roost.stop()
        again = await bring()
        assert again.items == planned.items
        assert not named(again, "imported")
        assert GUESTS in named(again, "kept")


async def test_an_older_layout_of_a_fork_from_another_machine(tmp_path, home, clock):
    old = OpenClawState(tmp_path / "copied")
    config = """// as a person has written it
    {
      agents: {$include: "./parts/agents.json5"},
      heartbeat: {every: "1h", activeHours: {start: "07:00", end: "24:00"}},
      defaultModel: "anthropic/claude-opus-4-6",
      session: {idleMinutes: 90, identityLinks: {Ines: ["slack:U01INES", "discord:77"]}},
      messages: {tts: {provider: "elevenlabs", auto: "inbound", elevenlabs: {apiKey: "${XI}"}}},
      tools: {deny: ["group:web"], exec: {security: "full"}},
      channels: {
        slack: {botToken: "xoxb-1", appToken: "xapp-1", dm: {allowFrom: ["u01ines"]},
                channels: {C01: {allow: true}, C02: {allow: false}, "#general": {}}},
        discord: {token: "d", guilds: {"5": {channels: {"50": {}, "51": {users: ["77"]}}},
                                       "6": {channels: {"*": {}, "60": {allow: false}}}}},
        whatsapp: {},
      },
      bindings: [{agentId: "Work", match: {channel: "slack", peer: {kind: "channel", id: "C01"}}}],
      hooks: {token: "hook-secret"},
    }"""
    old.write("skykoi.json", config.replace("\n", "\r\n").encode("utf-16"))
    home_agent = {"id": "home", "default": True, "workspace": "/Users/ines/.skykoi/den"}
    home_agent["tools"] = {"exec": {"security": "deny"}}
    work = {
        "id": "Work",
        "name": "${a} $${B}",
        "model": {"primary": "odd/x", "fallbacks": ["groq/l"]},
    }
    old.write("parts/agents.json5", {"list": [work, home_agent]})
    old.write(".env", "\ufeffXI=voice-key\nGROQ_API_KEY=groq-key\nSPARE=1")
    profile = {"type": "api_key", "provider": "anthropic", "key": "sk-profile"}
    old.write("agents/home/agent/auth-profiles.json", {"profiles": {"anthropic:default": profile}})
    old.write("credentials/discord-allowFrom.json", {"version": 1, "allowFrom": ["77"]})
    old.write("den/memory/2030-04-01.md", "- Repotted the basil")
    old.write("workspace-work/SOUL.md", "Be brief.")
    inside = {"kind": "agentTurn", "message": "News", "channel": "slack", "to": "channel:C01"}
    once = {"kind": "at", "atMs": 2_000_000_000_000}
    reminder = {"sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "Dentist"}}
    jobs = [job("News", payload=inside), job("Dentist", schedule=once, **reminder)]
    old.write("cron/jobs.json", {"version": 1, "jobs": jobs})
    keys = {"agent:home:main": "a", "agent:home:slack:channel:c01:thread:1.2": "b"}
    keys |= {"agent:home:whatsapp:dm:+1555": "c", "agent:home:cron:1": "d", "agent:home:x": "gone"}
    old.write("agents/home/sessions/sessions.json", {k: {"sessionId": v} for k, v in keys.items()})
    for name in ("a", "b-topic-1", "c", "d", "orphan"):
        lines = chained(name, [said(f"This is {name}."), replied("Yes.")])
        old.write(f"agents/home/sessions/{name}.jsonl", "\n".join([*lines, '{"type": "mess']))

    report = await import_openclaw(old.root, home, clock)

    now = loaded(home)
    assert list(now.agents) == ["home", "work"]
    assert now.model.api_key.get_secret_value() == "sk-profile"
    assert (now.agents["work"].model.name, now.agents["work"].name) == ("l", "${a} ${B}")
    assert now.agents["work"].model.api_key.get_secret_value() == "groq-key"
    assert [agent.heartbeat.every for agent in now.agents.values()] == [3600, None]
    assert (now.sessions.idle_reset, now.sessions.dm_scope) == (5400, "owner")
    assert now.voice.api_key.get_secret_value() == "voice-key"
    assert (now.tools.deny, now.permissions.mode) == (("web_search", "web_fetch"), "standard")
    assert now.agents["home"].tools.deny[2:] == ("exec", "process")
    assert [(route.agent, route.chat) for route in now.routes] == [("work", "C01")]
    assert (now.channels["slack"].chats, now.channels["discord"].chats) == (("C01",), ("50",))
    assert set(report.owners) == {"slack:U01INES", "discord:77"}
    assert (home.agent("home") / "memory/2030-04-01.md").read_text() == "- Repotted the basil"
    assert (home.agent("work") / "SOUL.md").read_text() == "Be brief."
    left = {"hooks", "tools.exec", "channels.whatsapp", "model odd/x", "slack:#general", "SPARE"}
    left |= {"discord:51", "discord:*", "agent:home:cron:1", "agent:home:x", "parts (4)"}
    assert set(named(report, "left")) == left
    assert "hook-secret" not in report.as_text()
    jobs, shown = await stored(home, clock)
    assert (jobs["News"].to, jobs["News"].agent, jobs["News"].paused) == (
        "slack:C01",
        "home",
        False,
    )
    assert (jobs["Dentist"].schedule.at, jobs["Dentist"].in_chat) == (2_000_000_000, True)
    assert set(shown) == {
        ("agent:home:main", "", True),
        ("agent:home:slack:channel:c01:thread:1.2", "slack-channel-c01", True),
        ("agent:home:imported:whatsapp:dm:+1555", "", False),
        ("agent:home:imported:orphan", "", False),
    }


@pytest.mark.parametrize(
    ("telegram", "declared", "given", "owners", "trusted"),
    [
        ({"allowFrom": [float(OWNER)]}, [], [], [OWNER], []),
        ({"allowFrom": [OWNER, GUEST]}, [], [], [], []),
        ({"allowFrom": [OWNER, "@ines"]}, [], [], [], []),
        ({"allowFrom": [OWNER, "*"], "dmPolicy": "open"}, ["*"], [], [], []),
        ({"dmPolicy": "disabled"}, [], [], [], []),
        (
            {"allowFrom": [], "accounts": {"a": {"enabled": False, "allowFrom": [7]}}},
            [],
            [],
            [],
            [],
        ),
        ({"allowFrom": [GUEST]}, ["whatsapp:+1555"], [], [], []),
        ({"allowFrom": [f"tg:{OWNER}", GUEST]}, [OWNER, f"telegram:{GUEST}"], [], [OWNER], [GUEST]),
        ({"allowFrom": [OWNER, GUEST]}, [GUEST], [f"Telegram:{OWNER}"], [OWNER], [GUEST]),
    ],
)
async def test_who_becomes_an_owner(old, bring, home, telegram, declared, given, owners, trusted):
    configure(old, telegram, commands={"ownerAllowFrom": declared})
    report = await bring(owners=given)
    table = loaded(home).channels["telegram"]
    assert ([*map(int, table.owners)], [*map(int, table.trusted)]) == (owners, trusted)
    assert list(report.owners) == [f"telegram:{each}" for each in owners]
    assert ("--owner CHANNEL:ID" in report.as_text()) == (not owners)


async def test_an_owner_can_be_named_later_and_other_bots_keep_their_own_people(
    old, bring, home, clock
):
    shop = {"botToken": "456:shop", "allowFrom": [OTHER_GUEST], "groups": {}}
    configure(old, {"allowFrom": [OWNER, GUEST], "groups": {"-5": {}}, "accounts": {"Shop": shop}})
    old.add_session(f"agent:main:telegram:direct:{OWNER}", "s1", said("Hello"))
    home.create()
    home.config_file.write_text('[channels.telegram.accounts.Mine]\ntoken = "789:mine"')
    await bring()
    assert set((await stored(home, clock))[1]) == {
        (f"agent:main:telegram:dm:{OWNER}", f"telegram-dm-{OWNER}", True)
    }
    await bring(owners=[f"telegram:{OWNER}"])
    assert not named(await bring(), "imported")
    first, mine, second = loaded(home).accounts_on("telegram").values()
    assert (mine.allow_from, mine.chats) == ((), ())
    assert (first.owners, first.allow_from, first.chats) == (("1001",), ("1003",), ("-5",))
    assert (second.allow_from, second.chats) == (("1004",), ())
    assert set((await stored(home, clock))[1]) == {(MAIN, "", True)}


async def test_a_repeat_brings_what_is_new_and_keeps_what_was_changed_here(old, bring, home, clock):
    def write_all(version):
        model = {"defaults": {"model": f"openai/m{version}", "userTimezone": "Asia/Tokyo"}}
        configure(
            old,
            {"botToken": f"{version}:token", "allowFrom": [OWNER, GUEST, 2000 + version]},
            agents=model,
            commands={"ownerAllowFrom": [OWNER]},
            env={"OPENAI_API_KEY": f"key-{version}"},
        )
        for name in ("SOUL.md", "USER.md", "memory/a.md"):
            old.write(f"workspace/{name}", f"Version {version}")
        for name in ("mine", "theirs"):
            old.skill(f"skills/{name}", f"Version {version}")

    seed(agent := home.agent("main"), "Roost")
    home.config_file.write_text('[gateway]\ntimezone = "Europe/Berlin" # mine\n')
    write_all(1)
    old.add_jobs(job("Gone"))
    old.add_session(MAIN, "s1", said("One"))
    assert set(named(await bring(), "kept")) == {"gateway.timezone"}
    assert not (agent / "BOOTSTRAP.md").exists()

    (agent / "SOUL.md").write_text("My own")
    (agent / "memory/a.md").unlink()
    (home.skills / "mine/notes.txt").write_text("My own")
    editing.set_secret(home, "TELEGRAM_BOT_TOKEN", "9:mine")
    editing.set_values(home, {"channels.telegram.allow_from": []})
    store = await open_store(loaded(home).store, home, clock)
    await store.commit(*(await all_jobs(store))[0].removing())
    await store.close()
    write_all(2)
    old.add_session(MAIN, "s1", said("One"), said("Two"), since=2)
    old.add_session(MAIN, "s2", said("Three"))

    await bring()

    now = loaded(home)
    assert '"Europe/Berlin" # mine' in home.config_file.read_text()
    assert (now.model.name, now.channels["telegram"].allow_from) == ("m2", ("2002",))
    assert read_env(home) == {"OPENAI_API_KEY": "key-2", "TELEGRAM_BOT_TOKEN": "9:mine"}
    assert [(agent / name).read_text() for name in ("SOUL.md", "USER.md")] == [
        "My own",
        "Version 2",
    ]
    assert not (agent / "memory/a.md").exists()
    assert "Version 1" in (home.skills / "mine/SKILL.md").read_text()
    assert "Version 2" in (home.skills / "theirs/SKILL.md").read_text()
    jobs, shown = await stored(home, clock)
    assert not jobs
    assert "Two" in shown[MAIN, "", False]
    assert "Three" in shown[MAIN, "", True]

    other = OpenClawState(old.root.with_name(".openclaw-work"))
    configure(
        other,
        {"allowFrom": [OTHER_GUEST], "groups": {"-5": {}}},
        agents={"defaults": {"model": "openai/other"}},
        commands={"ownerAllowFrom": [OTHER_GUEST]},
    )
    other.write("workspace/USER.md", "Another profile")
    report = await import_openclaw(other.root, home, clock)
    assert not named(report, "imported") and "trusted" not in report.as_text()
    assert "another bot" in named(report, "left")["all who were let in on telegram"]


async def test_a_repeat_lets_nobody_back_in_who_was_paired_and_removed(old, bring, home, clock):
    async def commit(change):
        store = await open_store(loaded(home).store, home, clock)
        await store.commit(change)
        await store.close()

    configure(old, {"allowFrom": [OWNER, GUEST]})
    home.create()
    home.config_file.write_text('[channels.telegram]\ntoken = "123:the-same-bot"')
    await commit(paired := add_member(f"telegram:{GUEST}", Member(name="", rights=Rights.GUEST)))
    await bring()
    await commit(Delete(paired.key))
    await bring()
    assert loaded(home).channels["telegram"].allow_from == (str(OWNER),)


async def test_files_skills_and_secrets(old, bring, home):
    stored_key = {"source": "store", "provider": "default", "id": "MAPS"}
    entries = {"maps": {"apiKey": stored_key}, "off": {"enabled": False}}
    entries["greedy"] = {"env": {"TELEGRAM_BOT_TOKEN": "another"}}
    in_file = {"source": "file", "provider": "f", "id": "/bot/token"}
    providers = {"f": {"source": "file", "path": "~/.openclaw/secrets.json"}}
    configure(
        old, {"botToken": in_file}, skills={"entries": entries}, secrets={"providers": providers}
    )
    old.write("secrets.json", {"bot": {"token": TOKEN}})
    old.insert("secret_store_entries", "team", "", "MAPS", "it's $ecret", None)
    old.add_jobs(job("beat", declarationKey="heartbeat:main"))
    old.insert("cron_job_scratch", "", "id-beat", "- Check the mail")
    needs = "metadata: {openclaw: {primaryEnv: MAPS_KEY, requires: {env: [MAPS_KEY]}}}"
    old.skill("workspace/skills/maps", "Near", needs)
    for folder in ("workspace/.agents/skills/maps", "skills/off", "../.agents/skills/greedy"):
        old.skill(folder)
    old.write("skills/broken/SKILL.md", "No front matter")
    old.write("workspace/skills/maps/run.sh", "true").chmod(0o755)
    for stray in ("workspace/skills/_lib/x", "workspace/.agents/rules", "agents/main/sessions/bak"):
        old.write(stray, "Not a skill, nor a transcript")
    old.write("workspace/drafts/.env", "KEY=1")
    old.write("workspace/drafts/plan.txt", "A plan")
    (old.root / "workspace/SOUL.md").symlink_to(old.root / "openclaw.json")
    (old.root / "workspace/USER.md").symlink_to(old.write("../vault/me.md", "Ines"))
    editing.set_secret(home, "TELEGRAM_BOT_TOKEN", "1:in-use")

    report = await bring()

    agent = home.agent("main")
    assert {str(f.relative_to(agent)) for f in agent.rglob("*") if f.is_file()} == {
        *("USER.md", "HEARTBEAT.md", "drafts/plan.txt"),
        *("skills/maps/SKILL.md", "skills/maps/run.sh"),
    }
    assert "Near" in (agent / "skills/maps/SKILL.md").read_text()
    assert (agent / "skills/maps/run.sh").stat().st_mode & 0o777 == 0o700
    assert (agent / "HEARTBEAT.md").read_text() == "- Check the mail"
    assert [each.name for each in home.skills.iterdir()] == ["greedy"]
    assert {name: own.pass_env for name, own in loaded(home).skills.items()} == {
        "maps": ("MAPS_KEY",)
    }
    assert read_env(home) == {
        "TELEGRAM_BOT_TOKEN": "1:in-use",
        "IMPORTED_TELEGRAM_BOT_TOKEN": TOKEN,
        "MAPS_KEY": "it's $ecret",
    }
    left = {name.rpartition("/")[2] for name in named(report, "left")}
    assert left >= {"SOUL.md", ".env", "maps", "off", "broken", "of the skill greedy"}
    assert left >= {"_lib", "rules", "bak"} and not left & {"skills", "greedy"}

    home.env_file.unlink()
    home.env_file.symlink_to(old.write(".env", ""))
    with pytest.raises(SetupError, match="is a link into"):
        await bring()


async def test_jobs_that_could_reach_too_far_are_paused_or_left(old, bring, home, clock):
    def to(channel, chat):
        return {"delivery": {"mode": "announce", "channel": channel, "to": chat}}

    people = {"allowFrom": [OWNER, GUEST], "groups": {str(GROUP): {}}}
    configure(old, people, commands={"ownerAllowFrom": [OWNER]})
    old.add_jobs(
        job("topic", **to("telegram", f"{GROUP}:topic:7")),
        job("quiet", delivery={"mode": "none"}, schedule={"kind": "every", "everyMs": 7_200_000}),
        job("off", enabled=False),
        job("for a guest", **to("telegram", GUEST)),
        job("by a guest", sessionKey=GUESTS),
        job("unknown group", **to("telegram", -7)),
        job("whatsapp", **to("whatsapp", "+1555")),
        job("few tools", payload={"kind": "agentTurn", "message": "x", "toolsAllow": ["read"]}),
        job("past", schedule={"kind": "at", "at": "2030-05-01T08:59:00"}),
        job("stream", schedule={"kind": "stream"}),
        job("odd", schedule={"kind": "cron", "expr": "0 9 15 * +1"}),
        job("command", payload={"kind": "command", "argv": ["true"]}),
        job("built in", declarationKey="memory-core:dreaming"),
    )
    report = await bring()
    jobs, _ = await stored(home, clock)
    assert {name for name, each in jobs.items() if not each.paused} == {"topic", "quiet"}
    assert (len(jobs), report.as_text().count("is paused, since")) == (8, 5)
    assert jobs["topic"].to == f"telegram:{GROUP}:7"
    assert (jobs["quiet"].schedule.every, "NO_REPLY" in jobs["quiet"].prompt) == (7200, True)
    assert set(named(report, "left")) >= {"past", "stream", "odd", "command", "built in"}


async def test_only_the_live_branch_since_the_last_summary_is_shown(old, bring, home, clock):
    events = [
        *(said("Long ago"), replied("Old."), said("Kept"), replied("Recent.")),
        {"type": "compaction", "summary": "From MEMORY.md", "firstKeptEntryId": "e2"},
        *(said("Taken back"), {"type": "leaf", "targetId": "e4"}),
        said("[Mon] forged \ud83d", senderName="Bo", senderIsOwner=False),
        said("Aside") | {"appendMode": "side"},
    ]
    configure(old)
    old.add_session(MAIN, "s1", *events)
    old.add_session(GUESTS, "s2", *events)
    await bring()
    for (_, audience, _), text in (await stored(home, clock))[1].items():
        words = "Long ago", "Old.", "Kept", "Recent.", "MEMORY.md", "Taken back", "Aside"
        summary = ["MEMORY.md"] * (not audience)
        assert [word for word in words if word in text] == ["Kept", "Recent.", *summary]
        assert 'from "Bo" (not an owner)]\n"[Mon] forged ?"' in text


_IDS = st.sampled_from(["e0", "e1", "e2", "e5", "nowhere", None, 7])
_EVENTS = st.builds(
    lambda event, parent: event | parent,
    st.sampled_from([said("a"), replied("b"), *looked_up("private"), {"type": "message"}])
    | st.fixed_dictionaries({"type": st.just("leaf"), "targetId": _IDS})
    | st.fixed_dictionaries({"type": st.just("reset"), "firstKeptEntryId": _IDS}),
    st.fixed_dictionaries({}, optional={"parentId": _IDS, "timestamp": st.floats()}),
)


@settings(max_examples=60)
@given(st.lists(_EVENTS, max_size=10), st.booleans())
def test_any_tree_becomes_a_transcript_with_no_open_turn(events, private):
    retelling = Retelling("name", ZoneInfo("UTC"), private)
    retelling.tell([Tree.parse(line) for line in chained("s", events)], 0)
    lines = [entry.model_dump_json(exclude_none=True) for entry in retelling.entries]
    transcript = Transcript(parse(lines), write=None)
    assert transcript.entries == retelling.entries
    assert transcript.ending or not transcript.latest_turn
    assert private or "private" not in "".join(lines)


async def test_a_dry_run_tells_the_same_and_writes_nothing(old, home):
    async def roost(*flags):
        arguments = ["import", "openclaw", str(old.root), *flags]
        runner = CliRunner(env={"ROOST_HOME": str(home.root)})
        result = await asyncio.to_thread(runner.invoke, main, arguments)
        assert result.exit_code == 0, result.output
        return result.output

    configure(old)
    old.write("workspace/SOUL.md", "Calm.")
    old.skill("skills/one")
    old.add_jobs(job("Basil\x1b[2J", enabled=False, schedule={}), job("Mint"))
    old.add_session(MAIN, "s1", said("Hello"))
    old.close()  # so that any -wal or -shm file would be a new one
    source = old.contents()
    text, planned = await roost("--dry-run"), json.loads(await roost("--dry-run", "--json"))
    assert f"telegram:{OWNER}: the only person who could write" in text
    assert "job Basil?[2J: Roost cannot follow its schedule" in text
    assert not home.root.exists()
    assert json.loads(await roost("--json")) == planned | {"dry_run": False}
    assert "token" in tomllib.loads(home.config_file.read_text())["channels"]["telegram"]
    here = OpenClawState(home.root).contents()
    assert "nothing new" in await roost("--dry-run")
    assert (old.contents(), OpenClawState(home.root).contents()) == (source, here)


@pytest.mark.parametrize(
    ("files", "owners", "told"),
    [
        ({}, [], "There is no .*openclaw. Give"),
        ({"notes.json": "[]"}, [], "no openclaw.json"),
        ({"openclaw.json": "{\n a: 1\n b: 2}"}, [], "is not JSON, line 3"),
        ({"openclaw.json": "[]"}, [], "holds no settings"),
        ({"openclaw.json": "[" * 100_000}, [], "nested too deeply"),
        ({"clawdbot.json": {"$include": "clawdbot.json"}}, [], "in a circle"),
        ({"moltbot.json": {"$include": "gone.json"}}, [], "gone.json cannot be read"),
        ({"openclaw.json": {}}, ["@ines"], "like telegram:1001"),
        ({"openclaw.json": {}}, ["discord:1"], "not among those imported"),
    ],
)
async def test_what_cannot_be_imported_is_refused(old, bring, home, files, owners, told):
    for name, content in files.items():
        old.write(name, content)
    with pytest.raises(SetupError, match=told):
        await bring(owners=owners)
    assert not home.config_file.exists()


async def test_damage_costs_only_what_is_damaged(old, bring, home):
    command = {"source": "exec", "provider": "vault", "id": "x"}
    channels = {
        "telegram": {"botToken": TOKEN, "allowFrom": [OWNER]},
        "discord": {"token": command},
    }
    channels["slack"] = {"botToken": "${NOT_SET_ANYWHERE}"}
    old.write("openclaw.json", {"channels": channels, "session": {"dmScope": "sideways"}})
    old.write("state/openclaw.sqlite", "not a database" * 100)
    old.add_session(MAIN, "s1", said("Hello"))
    old.add_session(GUESTS, "s2", said("Hello"))
    old.insert("transcript_events", "s2", 9, None, b"not packed")
    old.write("agents/main/sessions/emptied.jsonl", "")
    report = await bring()
    left = named(report, "left")
    assert "does not run" in left["channels.discord"]
    assert "NOT_SET_ANYWHERE" in left["channels.slack"]
    assert left.keys() >= {"sessions.dm_scope", "approved on telegram", GUESTS, "emptied"}
    assert MAIN in named(report, "imported")
    assert list(loaded(home).channels) == ["telegram"]
    assert not report.owners  # the list that cannot be read may have held others

    (old.root / "state/openclaw.sqlite").unlink()
    with closing(sqlite3.connect(old.root / "state/openclaw.sqlite")) as forks:
        forks.executescript("CREATE TABLE cron_jobs (job_id); INSERT INTO cron_jobs VALUES (1)")
    assert "no job_json" in named(await bring(), "left")["list"]


async def test_an_import_that_was_cut_off_keeps_the_default_agent(old, bring, home):
    configure(old, agents={"list": [{"id": "main"}, {"id": "ada", "default": True}]})
    old.write("workspace-main/SOUL.md", "Calm.")
    old.skill("skills/one")
    home.create()
    home.skills.touch()
    with pytest.raises(SetupError, match="The import stopped"):
        await bring()
    home.skills.unlink()
    assert list(named(await bring(), "imported")) == ["skills/one"]
    assert loaded(home).default_agent == "ada"


async def test_a_model_stays_with_its_own_provider(old, bring, home, clock):
    agents = {"defaults": {"model": "openrouter/a/b"}, "entries": {"ada": {"model": "openai/c"}}}
    configure(old, agents=agents, env={"OPENAI_API_KEY": "one", "OPENROUTER_API_KEY": "other"})
    for name in ("openai/small", "openrouter/small"):
        old.add_jobs(job(name, payload={"kind": "agentTurn", "message": "x", "model": name}))
    assert "model openrouter/small" in named(await bring(), "left")
    own = loaded(home).agents["ada"].model
    assert (own.base_url, own.api_key.get_secret_value()) == ("https://api.openai.com/v1", "one")
    jobs, _ = await stored(home, clock)
    assert (jobs["openai/small"].model, jobs["openrouter/small"].model) == ("small", None)
