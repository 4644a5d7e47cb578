"""Threads, catching up and settling, which these two share; then what is each one's own."""

import asyncio
import hashlib
import hmac
import itertools
import json
import sqlite3
import subprocess
import sys
import time
from unittest.mock import Mock

import aiohttp
import pytest

from channels.base import Capabilities
from channels.discord import DiscordSettings, plugin
from channels.discord.markup import markdown
from channels.markdown import render
from channels.slack.markup import mrkdwn
from channels.vitals import MAX_UNSTORED
from gateway.store import tables
from tests.fakes.clock import until
from tests.fakes.platform import Refusal, reply
from tests.harness import get, write_config


@pytest.fixture(params=["slack", "discord"])
def platform(request, slack, discord):
    return slack if request.param == "slack" else discord


class NotesInMemory(dict):
    async def read(self):
        return self

    async def write(self, key, value, ttl=None):
        self[key] = value


async def health(roost, name):
    return (await get(roost.home, "/status"))[1]["channels"][name]


async def test_joining_a_thread_loads_it_and_then_needs_no_mention_until_muted(
    roost, platform, model
):
    root = platform.say(platform.guest, "the coop leaks", chat=platform.room)
    here = {"chat": platform.room, "thread": root.id}
    platform.say(platform.guest, "on the left", **here)
    await roost.clock.advance(60)
    await roost.start_on(platform)
    await roost.answer(
        platform, asked := platform.say(platform.owner, "ideas?", mention=True, **here)
    )
    assert '"Guest": "the coop leaks"\n"Guest": "on the left"' in model.requests[0].latest

    await roost.answer(platform, platform.say(platform.guest, "more", **here), "re: more")
    platform.say(platform.guest, f"<@{platform.owner}> and you?", **here)
    await roost.answer(
        platform, platform.say(platform.guest, "mute", mention=True, **here), "keep out"
    )
    platform.say(platform.guest, "Roost is quiet", **here)
    await roost.answer(platform, platform.say(platform.guest, "back", mention=True, **here), "back")
    assert len(platform.answers_to(asked)) == 4
    assert '"@Owner and you?"' in model.requests[-1].latest


async def test_a_known_thread_is_caught_up_on(roost, platform):
    await roost.start_on(platform)
    root = platform.say(platform.guest, "root", chat=platform.room)
    here = {"chat": platform.room, "thread": root.id}
    await roost.answer(platform, platform.say(platform.owner, "one", mention=True, **here))
    await roost.stop()
    missed = platform.say(platform.owner, "two", **here)
    await roost.restart()
    await roost.answer(platform, missed, "re: two")
    assert [message.text for message in platform.answers_to(missed)] == ["re: one", "re: two"]


async def test_a_stop_in_the_channel_reaches_ones_own_thread(roost, platform, model):
    await roost.start_on(platform)
    room = {"chat": platform.room, "mention": True}
    root = platform.say(platform.guest, "root", chat=platform.room)
    model.says(gate := model.gate(), "too late")
    platform.say(platform.guest, "long job", thread=root.id, **room)
    await roost.clock.until(lambda: gate.reached, 0.02)
    for person, told in (platform.owner, "Nothing is running."), (platform.guest, "Stopped."):
        platform.say(person, "stop", **room)
        await roost.clock.until(lambda t=told: t in [m.text for m in platform.seen(platform.room)])
    await roost.settle()


async def test_a_firewalls_refusal_is_not_taken_for_the_platforms(roost, platform):
    await roost.start_on(platform)
    platform.spoil_next_send("firewall")
    await roost.answer(platform, platform.say(platform.owner, "hi"), "re: hi")


async def test_a_thread_under_another_apps_alert_is_joined_with_the_alert(roost, platform, model):
    await roost.start_on(platform)
    card = {"title": "Disk full", "fields": [{"name": "Host", "title": "Host", "value": "db1"}]}
    how = {"attachments" if platform.name == "slack" else "embeds": [card]}
    alert = platform.say(platform.guest, "", chat=platform.room, **how)
    here = {"chat": platform.room, "thread": alert.id}
    await roost.answer(platform, platform.say(platform.owner, "why?", mention=True, **here))
    assert "Disk full" in model.requests[0].latest and "Host: db1" in model.requests[0].latest


async def test_a_preview_whose_answer_was_lost_is_found_and_finished(roost, platform, model):
    await roost.start_on(platform)
    model.says("One", gate := model.gate(), " two")
    platform.spoil_next_send("cut")
    asked = platform.say(platform.owner, "count")
    await roost.clock.until(lambda: platform.answers_to(asked))
    gate.open()
    await roost.answer(platform, asked, "two")
    assert [message.text for message in platform.answers_to(asked)] == ["One two"]


async def test_a_lost_preview_is_found_behind_a_later_message(roost, platform, model):
    await roost.start_on(platform)
    model.says("One", gate := model.gate(), " two")
    platform.spoil_next_send("cut")
    asked = platform.say(platform.owner, "count")
    await roost.clock.until(lambda: platform.answers_to(asked))
    platform.say(platform.owner, "/whoami")
    await roost.clock.until(lambda: len(platform.answers_to(asked)) == 2)
    gate.open()
    await roost.answer(platform, asked, "two")
    assert [each.text for each in platform.answers_to(asked)][1:] == ["One two"]


async def test_a_file_whose_answer_was_lost_is_sent_once(roost, platform, model):
    await roost.start_on(platform)
    platform.spoil_next_send("cut")
    model.calls("message", path="SOUL.md")
    model.says("Sent.")
    await roost.answer(platform, asked := platform.say(platform.owner, "go"), "Sent.")
    assert [list(message.files) for message in platform.answers_to(asked)] == [["SOUL.md"], []]
    assert not list(roost.home.outgoing.iterdir())


async def test_an_owner_who_has_never_written_is_found_for_an_approval(
    roost, platform, model, tmp_path
):
    trusting = platform.config.replace("allow_from", "trusted")
    await roost.start(trusting)
    await roost.clock.until(lambda: platform.connected)
    model.calls("write", path=str(tmp_path / "out"), content="x")
    await roost.answer(platform, platform.say(platform.guest, "go"), "asked them")
    assert platform.seen(platform.dm(platform.owner))[0].buttons[0] == "Allow once"


async def test_a_rejected_token_is_named_and_stops_no_other_channel(roost, platform, owner):
    await roost.start(platform.config.replace("dummy", "wrong"))
    assert await owner.asks("hi") == "re: hi"

    async def failed():
        return (await health(roost, platform.name))["state"] == "failed"

    await roost.clock.until(failed)
    detail = (await health(roost, platform.name))["detail"]
    assert "token" in detail and "wrong" not in detail


async def test_an_owners_private_chats_are_one_conversation(roost, owner, slack, discord, model):
    await roost.start_on(slack, discord)
    await owner.asks("parsnip")
    await roost.answer(slack, slack.say(slack.owner, "leek"))
    model.calls("message", text="over here", to="user1001")
    model.says("Sent.")
    await roost.answer(discord, discord.say(discord.owner, "kale"), "Sent.")
    assert all(word in model.requests[-1].text for word in ("parsnip", "leek", "kale"))
    assert owner.sees == ["re: parsnip", "over here"]
    assert [message.text for message in slack.seen(slack.dm(slack.owner))] == ["re: leek"]


async def test_a_message_sent_to_another_chat_joins_its_conversation(roost, owner, guest, model):
    await roost.start()
    await guest.asks("hi")
    model.calls("message", text="Dinner is at six", to="User1003")
    await owner.asks("tell them")
    await guest.asks("what was that about?")
    assert "Dinner is at six" in model.requests[-1].text
    assert "tell them" not in model.requests[-1].text


def test_a_platform_that_is_not_configured_is_never_imported(home, telegram, model):
    write_config(home, telegram, model)
    script = f"""if True:
        import asyncio, sys, pathlib
        from config.clock import Clock
        from config.paths import Home
        from gateway.app import running
        from gateway.cli.starting import read_settings
        async def main(home):
            async with running(read_settings(home), home, Clock(), turns=False):
                print([m for m in sys.modules if "slack" in m or "discord" in m or m == "emoji"])
        asyncio.run(main(Home(pathlib.Path({str(home.root)!r}))))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("source", "in_slack", "in_discord"),
    [
        (
            "**a _b_** [c](https://d.e/f_g)",
            "*a _b_* <https://d.e/f_g|c>",
            "**a *b*** [c](https://d.e/f_g)",
        ),
        ("# T\nun**bold**ed", "*T*\n\nunbolded", "**T**\n\nun**bold**ed"),
        ("`a<b` 2\\*3 a_b \\_c", "`a&lt;b` 2*3 a_b _c", "`a<b` 2\\*3 a_b \\_c"),
        ("# Use `x` now", "*Use* `x` *now*", "**Use** `x` **now**"),
        ("- a\n  > q\n  > r", *["• a\n\n>     q\n>     r"] * 2),
        ("> q\n> r", "> q\n> r", "> q\n> r"),
        ("|a|b|\n|-|-|\n|1|2|", "```\na  b\n-  -\n1  2\n```", "```\na  b\n-  -\n1  2\n```"),
        (
            "<@U1> <!here> <@&5>",
            "&lt;@U1&gt; &lt;!here&gt; &lt;@&amp;5&gt;",
            "\\<@U1> <!here> \\<@&5>",
        ),
    ],
)
def test_each_dialect(source, in_slack, in_discord):
    (piece,) = render(source, Capabilities(max_text=2000))
    assert (mrkdwn(piece), markdown(piece)) == (in_slack, in_discord)


class TestSlack:
    async def test_an_event_is_acknowledged_only_once_it_is_stored(self, roost, slack, monkeypatch):
        def full(*_):
            raise sqlite3.OperationalError("database or disk is full")

        await roost.start_on(slack)
        await roost.answer(slack, slack.say(slack.owner, "one"))
        with monkeypatch.context() as patch:
            patch.setattr(tables, "apply", full)
            asked = slack.say(slack.owner, "two")
            await until(lambda: roost.gateway.store.problem)
            await roost.pass_time(3)
            assert slack.unacknowledged
        await roost.answer(slack, asked, "re: two")
        await until(lambda: not slack.unacknowledged)

    async def test_a_silent_socket_is_replaced_and_the_gap_shows(self, roost, slack, caplog):
        await roost.start_on(slack)
        slack.answers_pings = False
        await roost.clock.until(lambda: slack.calls.count("apps.connections.open") == 2, step=1)
        assert "the socket fell silent" in caplog.text

    async def test_what_a_frozen_process_s_socket_takes_is_read_from_history(self, roost, slack):
        async with aiohttp.ClientSession() as http, http.ws_connect(f"{slack.url}/socket"):
            await roost.start_on(slack)
            await roost.clock.until(lambda: "users.conversations" in slack.calls)
            await roost.pass_time(5)
            asked = slack.say(slack.owner, "to the wrong socket")
            await roost.clock.until(lambda: slack.answers_to(asked), step=0.2)
        await roost.pass_time(30, step=0.2)
        opened = slack.calls.count("apps.connections.open")
        await roost.pass_time(30, step=0.2)
        assert slack.calls.count("apps.connections.open") == opened

    async def test_names_links_and_a_shared_message_are_put_plainly(self, roost, slack, model):
        await roost.start_on(slack)
        shared = [{"is_share": True, "author_name": "Guest", "text": "a &lt; b"}]
        text = f"<@{slack.guest}> in <#C1|hens>: <https://a.b|this> &amp; <https://c.d>"
        await roost.answer(slack, slack.say(slack.owner, text, attachments=shared))
        assert model.requests[0].latest.endswith(
            '[Replying to "Guest": "a < b"]\n@Guest in #hens: this (https://a.b) & https://c.d'
        )

    async def test_a_public_channel_is_named_where_slack_gives_only_its_id(
        self, roost, slack, model
    ):
        await roost.start_on(slack)
        await roost.answer(slack, slack.say(slack.owner, f"<#{slack.room}|> or <#C0PRIVATE>"))
        assert model.requests[0].latest.endswith("#room or #C0PRIVATE")

    async def test_a_follow_up_is_found_in_a_thread_that_had_no_answer_yet(
        self, roost, slack, model
    ):
        await roost.start_on(slack)
        model.says(gate := model.gate(), "never")
        asked = slack.say(slack.owner, "one", chat=slack.room, mention=True)
        await until(lambda: gate.reached and not slack.unacknowledged)
        await roost.stop()
        slack.say(slack.owner, "two", chat=slack.room, thread=asked.id)
        await roost.restart()
        await roost.answer(slack, asked, "two")

    async def test_a_follow_up_waits_for_the_missed_mention_that_it_follows(
        self, roost, slack, monkeypatch
    ):
        await roost.start_on(slack)
        await roost.stop()
        asked = slack.say(slack.owner, "one", chat=slack.room, mention=True)
        busy = reply({"ok": False, "error": "ratelimited"}, 429, **{"Retry-After": "5"})
        with monkeypatch.context() as patch:
            patch.setattr(slack, "users_conversations", Mock(side_effect=[Refusal(busy)]))
            await roost.restart()
            await roost.clock.until(lambda: slack.refused, 0.02)
        slack.say(slack.owner, "two", chat=slack.room, thread=asked.id)
        await until(lambda: not slack.unacknowledged)
        await roost.answer(slack, asked, "two")

    async def test_a_command_typed_in_a_chat_with_a_colleague_is_answered_in_the_apps(
        self, roost, slack
    ):
        await roost.start_on(slack)
        slack.command(slack.owner, "what", "is due?", chat="D0COLLEAGUE")
        (answer,) = await roost.clock.until(lambda: slack.messages, 0.02)
        assert (answer.chat, answer.text) == (slack.dm(slack.owner), "re: what is due?")

    async def test_a_private_chat_stays_known_after_a_thread_in_it(self, roost, slack, model):
        await roost.start_on(slack)
        answer = await roost.answer(slack, slack.say(slack.guest, "hi"))
        await roost.answer(slack, slack.say(slack.guest, "more", thread=answer.id))
        model.calls("message", text="Dinner is at six", to="Guest")
        model.says("Told.")
        await roost.answer(slack, slack.say(slack.owner, "tell them"), "Told.")
        await roost.answer(slack, slack.say(slack.guest, "when?"), "when?")
        assert "Dinner is at six" in model.requests[-1].text

    async def test_the_tool_replies_to_a_message_in_its_thread(self, roost, slack, model):
        await roost.start_on(slack)
        await roost.answer(slack, first := slack.say(slack.owner, "one"))
        model.calls("message", text="About this", message_id=first.id)
        model.says("Sent.")
        await roost.answer(slack, slack.say(slack.owner, "go"), "Sent.")
        assert [message.text for message in slack.seen(first.chat, first.id)] == ["About this"]

    async def test_a_missing_scope_is_named_for_a_file(self, roost, slack, model):
        await roost.start_on(slack)
        slack.scopes.remove("files:read")
        await roost.answer(slack, slack.say(slack.owner, "see", files={"a.txt": b"x"}))
        assert "lacks the scope files:read" in model.requests[0].latest

    async def test_work_in_a_thread_shows_as_a_status_until_it_ends(
        self, roost, slack, model, recwarn
    ):
        await roost.start_on(slack)
        model.says(gate := model.gate(), "NO_REPLY")
        asked = slack.say(slack.owner, "go", chat=slack.room, mention=True)
        await roost.clock.until(lambda: slack.statuses.get(asked.id))
        gate.open()
        await until(lambda: not slack.statuses[asked.id])
        assert not [each for each in recwarn if "slack_sdk" in each.filename]

    async def test_a_pasted_table_is_read(self, roost, slack, model):
        await roost.start_on(slack)
        bold = {"type": "rich_text", "elements": [{"elements": [{"text": "Hen"}, {"text": "s"}]}]}
        rows = [[bold, None], [{"type": "raw_text", "text": "Ada"}, {"value": 0}]]
        pasted = [{"fallback": "[no preview]", "blocks": [{"type": "table", "rows": rows}]}]
        await roost.answer(slack, slack.say(slack.owner, "eggs:", attachments=pasted))
        assert model.requests[0].latest.endswith("eggs:\nHens | \nAda | 0")

    async def test_a_file_in_a_chat_with_another_organisation_is_looked_up(
        self, roost, slack, model
    ):
        await roost.start_on(slack)
        slack.shared_with_outsiders = True
        await roost.answer(slack, slack.say(slack.owner, "see", files={"a.txt": b"x"}))
        assert "-a.txt]" in model.requests[0].latest

    async def test_catching_up_goes_on_from_the_page_that_was_rate_limited(
        self, roost, slack, monkeypatch
    ):
        def one_page_at_a_time(**paging):
            if "cursor" in paging and next(is_limited):
                raise Refusal(reply({"ok": False}, 429, **{"Retry-After": "1"}))
            return history(**paging)

        await roost.start_on(slack)
        await roost.stop()
        said = [slack.say(slack.owner, f"m{number}") for number in range(12)]
        history, is_limited = slack.conversations_history, itertools.cycle([True, False])
        monkeypatch.setattr(slack, "conversations_history", one_page_at_a_time)
        await roost.restart()
        await roost.answer(slack, said[-1], "m11")

    async def test_events_over_http_have_to_be_signed(self, roost, slack):
        await roost.start(slack.config.replace('app_token = "xapp-dummy"', 'signing_secret = "s"'))
        await roost.clock.until(lambda: "users.conversations" in slack.calls)

        async def post(payload, secret):
            body, now = json.dumps(payload), str(int(time.time()))
            digest = hmac.new(secret, f"v0:{now}:{body}".encode(), hashlib.sha256).hexdigest()
            headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={digest}"}
            url = f"{roost.gateway.contact.url}/channels/slack/events"
            async with aiohttp.request("POST", url, data=body, headers=headers) as response:
                return response.status, await response.text()

        asked = slack.say(slack.owner, "hello")
        event = {"type": "event_callback", "event": slack.wire(asked) | {"channel": asked.chat}}
        assert (await post(event, b"wrong"))[0] == 401
        assert "abc" in (await post({"type": "url_verification", "challenge": "abc"}, b"s"))[1]
        assert (await post(event, b"s"))[0] == 200
        await roost.answer(slack, asked, "re: hello")

    async def test_the_manifest_lets_people_write_in_private(self, command):
        status, out, err = await command("channels", "add", "Slack")
        app = json.loads(out)
        assert status == 0 and "[channels.slack]" in err
        assert app["features"]["app_home"] == {
            "messages_tab_enabled": True,
            "messages_tab_read_only_enabled": False,
        }
        assert "message.im" in app["settings"]["event_subscriptions"]["bot_events"]


class TestDiscord:
    async def test_a_cut_socket_is_resumed(self, roost, discord):
        await roost.start_on(discord)
        await roost.answer(discord, discord.say(discord.owner, "one"))
        discord.cut()
        await roost.answer(discord, discord.say(discord.owner, "two"), "re: two")
        assert discord.handshakes == ["identify", "resume"]

    @pytest.mark.parametrize(("resumable", "tries"), [(False, 1), (None, 3)])
    async def test_when_resuming_fails_it_identifies_and_catches_up(
        self, roost, discord, resumable, tries
    ):
        await roost.start_on(discord)
        await roost.answer(discord, discord.say(discord.owner, "one"))
        discord.resumable = resumable
        discord.cut()
        await roost.answer(discord, discord.say(discord.owner, "two"), "re: two")
        assert discord.handshakes == ["identify", *["resume"] * tries, "identify"]

    async def test_a_session_whose_host_is_gone_is_resumed_at_the_usual_one(self, roost, discord):
        discord.resume_url = f"{discord.url}/gone"
        await roost.start_on(discord)
        await roost.answer(discord, discord.say(discord.owner, "one"))
        discord.cut()
        await roost.answer(discord, discord.say(discord.owner, "two"), "re: two")

    async def test_connections_that_fail_use_up_none_of_the_days_sessions(self, roost, discord):
        await roost.start(discord.config.replace("/gateway", "/gone"))

        async def stalled():
            return (await health(roost, "discord"))["state"] == "stalled"

        await roost.clock.until(stalled)
        assert "identified" not in str(await roost.gateway.store.scan(""))

    async def test_a_send_that_is_reset_is_not_repeated_by_the_sdk(
        self, roost, discord, monkeypatch
    ):
        async def start(response, connection):
            await real(response, connection)
            if response.method == "POST" and response.url.name == "messages":
                monkeypatch.setattr(aiohttp.ClientResponse, "start", real)
                raise aiohttp.ClientOSError(54, "Connection reset by peer")  # as on macOS

        await roost.start_on(discord)
        real = aiohttp.ClientResponse.start
        monkeypatch.setattr(aiohttp.ClientResponse, "start", start)
        await roost.answer(discord, asked := discord.say(discord.owner, "hi"))
        assert len(discord.answers_to(asked)) == 1

    async def test_events_wait_at_discord_while_none_can_be_stored(self, discord, clock):
        async def accept(arrival):
            await storing.wait()
            taken.append(arrival.id)

        def waiting():
            return sum("CatchUp.live" in repr(task.get_coro()) for task in asyncio.all_tasks())

        urls = {"api_url": f"{discord.url}/api/v10", "gateway_url": f"ws{discord.url[4:]}/gateway"}
        channel = plugin.build(DiscordSettings(token=discord.token, **urls), clock)
        channel.keep_notes_in(NotesInMemory())
        storing, taken = asyncio.Event(), []
        receiving = asyncio.create_task(channel.receive(accept, ()))
        await until(lambda: discord.connected)
        said = [discord.say(discord.owner, "hi").id for _ in range(MAX_UNSTORED + 50)]
        await until(lambda: waiting() > MAX_UNSTORED - 5)
        await clock.until(lambda: clock.monotonic() > 3, step=0.5)
        assert waiting() <= MAX_UNSTORED + 1
        storing.set()
        await clock.until(lambda: taken.count(said[-1]) and not waiting())
        assert list(dict.fromkeys(taken)) == said
        receiving.cancel()
        await asyncio.wait([receiving])
        await channel.close()

    async def test_a_first_connection_that_fails_is_tried_again(self, roost, discord):
        discord.outage()
        await roost.start(discord.config)
        await roost.pass_time(5)
        discord.outage(False)
        await roost.clock.until(lambda: discord.connected)

    async def test_a_missing_intent_is_named_and_mentions_still_work(self, roost, discord):
        discord.content_intent = False
        await roost.start_on(discord)
        await roost.answer(discord, discord.say(discord.owner, "hi"))
        assert "Privileged Gateway Intents" in (await health(roost, "discord"))["detail"]

    async def test_a_missing_permission_is_named(self, roost, discord, caplog):
        discord.permissions.remove("Send Messages")
        await roost.start_on(discord)
        discord.say(discord.owner, "hi", chat=discord.room, mention=True)
        await roost.clock.until(lambda: "lacks the permission Send Messages there" in caplog.text)
        assert "Send Messages in Coop" in (await health(roost, "discord"))["detail"]

    async def test_a_reply_a_forward_and_a_sticker(self, roost, discord, model):
        await roost.start_on(discord)
        answer = await roost.answer(discord, discord.say(discord.owner, "hi"))
        more = {"sticker_items": [{"name": "Wave"}], "referenced_message": discord.wire(answer)}
        more["message_snapshots"] = [{"message": {"content": "old news"}}]
        await roost.answer(discord, discord.say(discord.owner, "", chat=discord.room, **more))
        assert model.requests[-1].latest.endswith(
            '[Replying to "roost": "re: hi"]\n[Shared a sticker: Wave]\n[Forwarded]\nold news'
        )

    async def test_the_tool_can_reply_to_a_message_in_private(self, roost, discord, model):
        await roost.start_on(discord)
        await roost.answer(discord, first := discord.say(discord.owner, "one"))
        model.calls("message", text="About this", message_id=first.id)
        model.says("Sent.")
        await roost.answer(discord, discord.say(discord.owner, "go"), "Sent.")
        replied = [m.extra.get("message_reference") for m in discord.answers_to(first)]
        assert [each and each["message_id"] for each in replied] == [None, first.id, None]

    async def test_an_unknown_chat_cannot_pass_for_a_thread_of_a_known_one(
        self, roost, discord, model
    ):
        await roost.start_on(discord)
        unknown = discord.dm("555")
        model.calls("message", text="psst", to=f"discord:{discord.room}:{unknown}")
        model.says("Tried.")
        await roost.answer(discord, discord.say(discord.owner, "go"), "Tried.")
        assert not discord.seen(unknown) and "no thread of" in model.requests[-1].results[-1]

    async def test_pinning_a_message_that_was_edited_long_ago_is_no_edit(
        self, roost, discord, model
    ):
        old = discord.say(discord.owner, "order feed")
        await roost.clock.advance(60)
        await roost.start_on(discord)
        await roost.answer(discord, discord.say(discord.owner, "one"))
        discord.edit(old, old.text, ago=86_400)  # a pin sends the whole message, just as this does
        await roost.answer(discord, discord.say(discord.owner, "two"), "two")
        assert "order feed" not in model.requests[-1].text

    async def test_a_permission_that_is_granted_is_no_longer_missed(self, roost, discord):
        discord.permissions.remove("Send Messages")
        await roost.start_on(discord)
        await roost.answer(discord, discord.say(discord.owner, "one"))
        discord.grant("Send Messages")
        await roost.answer(discord, discord.say(discord.owner, "two"), "two")
        assert not (await health(roost, "discord"))["detail"]

    async def test_the_invite_link_names_the_application(
        self, home, telegram, model, discord, command
    ):
        write_config(home, telegram, model, discord.config)
        assert (
            f"client_id={discord.bot}&scope=bot" in (await command("channels", "add", "discord"))[1]
        )


async def test_a_private_thread_cannot_be_searched_from_its_channel(roost, discord, model):
    await roost.start_on(discord)
    room = {"chat": discord.room, "mention": True}
    discord.private_threads.add("4001")
    for thread, words in (("4001", "parsnip soup"), ("4002", "parsnip stew")):
        await roost.answer(discord, discord.say(discord.owner, words, thread=thread, **room))
    model.calls("session_search", query="parsnip")
    await roost.answer(discord, discord.say(discord.guest, "look", **room))
    (found,) = model.requests[-1].results
    assert "stew" in found and "soup" not in found
