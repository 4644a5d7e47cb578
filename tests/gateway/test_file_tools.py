"""`read` and `write`, as a model uses them."""

import os

import pytest

from tests.harness import TRUSTED


@pytest.fixture
def use(roost, owner, model):
    async def use(tool, by=owner, **arguments):
        model.calls(tool, **arguments)
        model.says("ok")
        await by.asks("go")
        return model.requests[-1].results[-1]

    return use


async def test_a_file_is_written_read_and_listed(roost, use):
    await roost.start()
    await use("write", path="notes/é.txt", content="héllo")
    assert (roost.home.agent("main") / "notes/é.txt").read_text() == "héllo"
    assert await use("read", path="notes/é.txt") == "héllo"
    assert "notes/" in await use("read", path=".")


async def test_odd_files_get_clear_answers(roost, use):
    await roost.start()
    folder = roost.home.agent("main")
    (folder / "wide.txt").write_bytes("é\r\nb".encode("utf-16"))
    (folder / "long.txt").write_text("".join(f"{n:099}\n" for n in range(1, 1001)))
    (folder / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1")
    os.mkfifo(folder / "pipe")
    assert await use("read", path="wide.txt") == "é\nb"
    assert (await use("read", path="long.txt")).endswith("continue with offset=601.]")
    assert (await use("read", path="long.txt", offset=601)).startswith(f"{601:099}")
    assert "not a text file" in await use("read", path="image.png")
    assert "no file" in await use("read", path="pipe")
    assert "not a regular file" in await use("write", path="pipe", content="")
    assert "not a usable path" in await use("read", path="a\0b")


async def test_nothing_outside_the_workspace_is_reached(roost, use, tmp_path):
    await roost.start()
    (roost.home.agent("main") / "link").symlink_to(tmp_path)
    for path in ("../../roost.toml", str(tmp_path / "x"), "link/x"):
        assert "outside the workspace" in await use("read", path=path)
        assert "outside the workspace" in await use("write", path=path, content="x")
    assert not (tmp_path / "x").exists()


async def test_a_project_that_holds_roosts_home_does_not_open_it(roost, use, colleague, tmp_path):
    await roost.start(f'[agents.main]\nworkspace = "{tmp_path}"')
    await use("write", by=colleague, path="shared.txt", content="hello")
    assert await use("read", path="shared.txt") == "hello"
    assert "outside" in await use("read", path="home/roost.toml")
    assert "outside" in await use("read", by=colleague, path="home/agents/main/USER.md")
    assert "Wrote" in await use("write", path="home/agents/main/USER.md", content="Likes tea.")


async def test_a_trusted_person_works_in_their_own_room(roost, use, colleague):
    await roost.start()
    await use("write", by=colleague, path="mine.txt", content="x")
    assert (roost.home.room("main", f"telegram-dm-{TRUSTED}") / "mine.txt").exists()


async def test_a_linked_agent_home_inside_the_project_stays_private(
    roost, colleague, model, tmp_path
):
    project = tmp_path / "project"
    (project / "assistant").mkdir(parents=True)
    (project / "assistant" / "USER.md").write_text("private parsnip")
    (roost.home.root / "agents").mkdir(parents=True)
    roost.home.agent("main").symlink_to(project / "assistant")
    await roost.start(f'[agents.main]\nworkspace = "{project}"')
    model.calls("read", path="assistant/USER.md")
    await colleague.asks("read it")
    assert "parsnip" not in model.requests[-1].results[0]
