import io
import re

import pytest
from PIL import Image

from tests.harness import GROUP, GUEST, OWNER


@pytest.fixture
def send(roost, model):
    async def send(user, name, data, **how):
        roost.telegram.document(user, name, data, **how)
        await roost.settle(step=0.2)
        return model.requests and re.search(r"\[Attached: .*", model.requests[-1].latest)[0]

    return send


def path_in(line):
    return line.rpartition(" at ")[2].rstrip("]")


async def test_a_guest_reads_their_own_attachment_and_nothing_else(roost, guest, model, send):
    await roost.start()
    owners = path_in(await send(OWNER, "a.txt", b"private"))
    own = path_in(await send(GUEST, "../../my $(list).txt", b"eggs"))
    assert own.endswith("-.._.._my_list_.txt")
    for path in (own, owners, "notes.txt", "/etc/hosts"):
        model.calls("read", path=path)
        await guest.asks("read it")
        result = model.requests[-1].results[-1]
        assert result == "1\teggs" if path == own else "Refused" in result
    assert len(roost.telegram.texts(OWNER)) == 1


async def test_a_reply_to_a_file_brings_it_along(roost, guest_in_group, model):
    await roost.start()
    file = roost.telegram.document(GUEST, "a.txt", b"eggs", chat=GROUP)
    await guest_in_group.asks("what is this?", mention=True, reply_to=file)
    assert "[Attached: a file, at " in model.requests[-1].latest


async def test_a_download_is_retried_and_a_failure_is_told(roost, telegram, send):
    await roost.start()
    telegram.fail("getFile", 502, times=2)
    assert " at " in await send(OWNER, "a.txt", b"x")
    assert "over the limit of 20 MB" in await send(OWNER, "b.bin", bytes(21 << 20))


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_an_image_reaches_the_model_or_is_left_out_if_refused(
    roost, owner, model, send, provider
):
    await roost.start(provider=provider)
    Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "PNG")
    model.calls("read", path=path_in(await send(OWNER, "a.png", picture.getvalue())))
    await owner.asks("look")
    assert "image/png" in str(model.requests[-1].body)
    model.rejects(lambda request: "image/png" in str(request.body), 400, "no images here")
    assert await owner.asks("and?") == "re: and?"
    assert "could not be sent" in model.requests[-1].text
    assert not model.refused
