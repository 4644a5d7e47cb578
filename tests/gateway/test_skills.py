import json
import os
import re
import subprocess

import pytest

from runtime.tools.skills import skill
from skills import BUNDLED, catalog
from tests.fakes.clock import until
from tests.tooling import Bench

PLAIN = "---\nname: trips\ndescription: Use when: travelling to a café #1\n---\nPack {baseDir}.\n"


def put(place, name, text, file="SKILL.md"):
    (place / name).mkdir(parents=True, exist_ok=True)
    (place / name / file).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        ("\n" + PLAIN.replace("name: trips", "Name:  Trips ").replace("---\n", "--- \n")).encode(),
        PLAIN.replace("Use when: travelling to", ">-\n\tUse when: travelling\n\tto").encode(),
        PLAIN.replace("Use", '"Use').replace("#1", '#1"').encode(),
    ],
)
def test_a_skill_reads_alike_however_it_is_saved(tmp_path, saved):
    put(tmp_path, "Trips", saved, "skill.MD")
    (found,) = catalog.find([tmp_path], {})
    assert (found.name, found.description) == ("trips", "Use when: travelling to a café #1")
    assert found.instructions == f"Pack {tmp_path}/Trips." and not found.problem


@pytest.mark.parametrize(
    ("front", "problem"),
    [
        ('metadata:\n  {\n    "openclaw": {"requires": {"bins": ["nope"]},},\n  }', "program nope"),
        ("metadata:\n  clawdbot:\n    requires:\n      env: [NOPE, PATH]", "variable NOPE"),
        ("metadata: {openclaw: {requires: {anyBins: [nope, sh]}}}", None),
        ("metadata: {openclaw: {always: true, requires: {bins: [nope]}}}", None),
        ("metadata: {roost: {os: [win32]}}", "only on win32"),
        ("metadata: {broken", "neither valid YAML"),
        ("metadata: &a [*a]", "neither valid YAML"),
    ],
)
def test_requirements_gate_a_skill(tmp_path, front, problem):
    put(tmp_path, "s", f"---\ndescription: d\n{front}\n---\n")
    (found,) = catalog.find([tmp_path], os.environ)
    assert problem in found.problem if problem else found.problem is None


def test_the_bundled_skills_load_and_the_manual_has_its_pages(tmp_path, clock):
    found = catalog.find([BUNDLED], os.environ)
    assert len(found) == 6 and all(each.description and each.body for each in found)
    context = Bench(tmp_path, clock).context()
    pages = re.findall(r"docs/\S+\.md", skill.function(context, "roost-manual"))
    assert pages and all(skill.function(context, "roost-manual", p).startswith("# ") for p in pages)


async def test_the_prompt_has_only_descriptions_and_the_later_place_wins(
    roost, owner, model, tmp_path
):
    (project := tmp_path / "shop").mkdir()
    await roost.start(f'[agents.main]\nworkspace = "{project}"')
    places = roost.home.skills, roost.home.agent("main") / "skills", project / "skills"
    for rank, place in enumerate(places):
        for name in ("a", "b", "c")[rank:]:
            put(place, name, f"---\ndescription: from {rank}\n---\nBody {rank}")
    put(places[2], "c", "reference", "more.txt")
    model.calls("skill", name="c")
    model.calls("skill", name="c", file="more.txt")
    await owner.asks("go")
    assert "- a: from 0\n- b: from 1\n" in model.requests[0].system
    assert "Body" not in model.requests[0].system
    body, file = model.requests[-1].results
    assert body.startswith("Body 2") and "more.txt" in body and file == "reference"


async def test_a_skill_is_a_command_and_many_fit_the_menu(roost, owner, guest, model, telegram):
    for number in range(120):
        put(
            roost.home.skills,
            f"trip-{number}",
            f"---\ndescription: {'d' * 300}\n---\nPack {number}.",
        )
    await roost.start()
    assert len(await until(lambda: telegram.menu)) == 100
    for command in ("/trip_7 to Oslo", "/skill trip-7 to Oslo"):
        await owner.asks(command)
        assert model.requests[-1].latest.endswith("Pack 7.\n</skill>\nto Oslo")
    assert len(model.requests[-1].system) < 18_000
    await guest.asks("/trip_7")
    assert "Pack" not in model.requests[-1].text


async def test_the_agent_writes_patches_and_removes_a_skill(roost, owner, colleague, model):
    async def use(by=owner, tool="agent_skill_manage", **arguments):
        model.calls(tool, name="Trips", **arguments)
        await by.asks("go")
        return model.requests[-1].results[-1]

    await roost.start()
    assert "no `description`" in await use(action="new", content="---\nname: trips\n---\n")
    await use(action="new", content=PLAIN)
    await use(action="patch", old="Pack", content="Bring")
    assert "outside the skill" in await use(action="rewrite", file="../../SOUL.md", content="")
    assert (await use(colleague, "skill")).startswith("Bring")
    assert "no tool" in await use(colleague, action="remove")
    await use(action="remove")
    assert "no such skill" in await use(tool="skill")


@pytest.mark.needs("git")
async def test_skills_are_installed_listed_with_their_problems_and_removed(command, home, tmp_path):
    put(repository := tmp_path / "repo" / "skills", "travel", PLAIN)
    (repository / "travel" / "link").symlink_to(home.config_file)
    git = ["git", "-C", repository.parent, "-c", "user.name=a", "-c", "user.email=a@b"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"]):
        subprocess.run([*git, *step], check=True)
    assert (await command("skills", "install", f"file://{repository.parent}"))[
        1
    ] == "Installed trips.\n"
    assert "--replace" in (await command("skills", "install", str(repository / "travel")))[2]
    assert not (home.skills / "trips" / "link").is_symlink()
    put(home.skills, "broken", "no front matter")
    (home.skills / "empty").mkdir()
    listed = {s["name"]: s for s in json.loads((await command("skills", "list", "--json"))[1])}
    assert listed["trips"]["available"] and not listed["empty"]["available"]
    assert "broken/SKILL.md: it does not begin" in listed["broken"]["problem"]
    assert (await command("skills", "remove", "trips"))[0] == 0
    assert not (home.skills / "trips").exists()
