"""The official client, at Roost's OpenAI-compatible API."""

import base64
import re

import openai
import pytest

from config.clock import DAY
from tests.browsing import RunningClock
from tests.fakes.clock import until
from tests.fakes.model import Call
from tests.media import picture


@pytest.fixture
def clock():
    return RunningClock()


@pytest.fixture
async def client(roost):
    await roost.start("[agents.main]\n[agents.ada]")
    contact = roost.gateway.contact
    async with openai.AsyncOpenAI(base_url=f"{contact.url}/v1", api_key=contact.token) as client:
        yield client


def user(content):
    return {"role": "user", "content": content}


async def said(client, *messages):
    answer = await client.chat.completions.create(model="ada", messages=messages)
    return answer.choices[0].message.model_dump(include={"role", "content"})


async def test_models_are_agents(client):
    assert [each.id async for each in client.models.list()] == ["main", "ada"]
    assert (await client.models.retrieve("ada")).id == "ada"
    with pytest.raises(openai.NotFoundError, match="main, ada"):
        await client.chat.completions.create(model="gpt", messages=[user("hi")])
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.BadRequestError, match="has to be the user's"):
        await said(client, {"role": "assistant", "content": "hi"})


async def test_a_history_continues_its_session_and_any_other_starts_one(
    client, roost, model, clock, monkeypatch
):
    model.calls("write", path="a.txt", content="x")
    model.says("Written.")
    opening = [{"role": "system", "content": "Be brief."}, user("write")]
    history = [*opening, await said(client, *opening)]
    assert history[-1]["content"] == "Written." and "Be brief." in model.requests[0].latest
    assert (await said(client, *history, user("more")))["content"] == "re: more"
    assert model.requests[-1].results and model.requests[-1].text.count("Written.") == 1
    await said(client, *history, user("instead"))
    assert "Written." in model.requests[-1].latest and "more" not in model.requests[-1].text
    assert len(roost.transcripts("ada")) == 2

    history += [user("again"), await said(client, *history, user("again"))]
    with pytest.raises(openai.APIStatusError, match="400,000"):
        await said(client, *history, user("x" * 400_001))
    tomorrow = clock.now() + DAY  # past the daily reset
    monkeypatch.setattr(clock, "now", lambda: tomorrow)
    await said(client, *history, user("next day"))
    assert "Be brief." in model.requests[-1].latest


async def test_a_stream_arrives_as_it_is_written_with_its_usage(client, model):
    model.replies("Looking.", Call("todo", {"todos": []}))
    model.says("Hel", gate := model.gate(), "lo.")
    stream = await client.chat.completions.create(
        model="ada", messages=[user("hi")], stream=True, stream_options={"include_usage": True}
    )
    text, chunks = "", []
    async for chunk in stream:
        chunks.append(chunk)
        text += "".join(choice.delta.content or "" for choice in chunk.choices)
        if text.endswith("Hel"):
            gate.open()
    assert text == "Looking.\n\nHello." and chunks[-2].choices[0].finish_reason == "stop"
    assert chunks[-1].usage.prompt_tokens == sum(request.tokens for request in model.requests)


async def test_a_client_that_leaves_stops_the_turn(client, roost, model):
    model.says("Begun", gate := model.gate(), " too late")
    async with await client.chat.completions.create(
        model="ada", messages=[user("hi")], stream=True
    ) as stream:
        await anext(stream)
    await until(lambda: not gate.waiting)
    await roost.settle()
    assert roost.transcripts("ada")[0][-1]["reason"] == "stopped"
    assert not (await client.get("../api/failures", cast_to=object))


async def test_failures_approvals_and_images(client, home, model):
    model.fails(401)
    with pytest.raises(openai.InternalServerError, match="refused the key"):
        await said(client, user("hi"))
    assert len(model.requests) == 1

    (letter := home.root.parent / "letter").write_text("Dear heron")
    model.calls("read", path=str(letter))
    card = await said(client, user("read"))
    model.says("It is to a heron.")
    changed = {"role": "system", "content": "It is a minute later."}
    approval = user(re.search(r"/approve \w+", card["content"])[0])
    assert "to a heron" in (await said(client, changed, user("read"), card, approval))["content"]
    assert "Dear heron" in model.requests[-1].results[0]

    await client.chat.completions.create(
        model="ada",
        messages=[
            user([{"type": "file", "file": {"file_id": "a"}}]),
            {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
            {"role": "function", "name": "f", "content": None},
            user("odd"),
            {"role": "system", "content": "Rhyme."},
        ],
        stream_options={"include_usage": None},
    )
    assert re.search("Rhyme.*odd", model.requests[-1].latest, re.DOTALL)
    with pytest.raises(openai.BadRequestError, match="input_audio"):
        await said(client, user([{"type": "input_audio"}]))

    def image(url):
        return user([{"type": "image_url", "image_url": {"url": url, "detail": None}}])

    await said(client, image(f"data:image/jpeg;base64,{base64.b64encode(picture()).decode()}"))
    assert len(model.requests[-1].images) == 1
    with pytest.raises(openai.BadRequestError, match="data: URLs"):
        await said(client, image("http://127.0.0.1:1/a.png"))


async def test_a_message_has_only_so_many_parts(client):
    part = {"type": "text", "text": "a"}
    assert (await said(client, user([part] * 1_000)))["content"].startswith("re: a")
    with pytest.raises(openai.BadRequestError, match="at most 1000 items"):
        await said(client, user([part] * 1_001))
    assert (await said(client, user(",[{" * 70_000)))["content"]  # in a text, these are no values
    with pytest.raises(openai.APIStatusError, match="200,000 values"):
        many = {"model": "ada", "messages": [user([{"type": ""}] * 1_000)] * 101}
        await client.post("chat/completions", body=many, cast_to=object)
