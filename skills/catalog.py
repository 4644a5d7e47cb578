"""Finds the skills in a list of folders. A faulty one is listed with its problem."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from config.text import read_text
from skills import gating, parsing

MAX_SKILLS = 500  # in one folder
_MAX_LISTING = 12_000


@dataclass(frozen=True)
class Skill:
    name: str
    file: Path
    description: str = ""
    body: str = ""
    problem: str | None = None
    for_people: bool = True  # it is a slash command
    for_the_model: bool = True

    @property
    def command(self) -> str:
        return re.sub(r"[^a-z0-9]+", "_", self.name).strip("_")[:32]

    @property
    def instructions(self) -> str:
        return self.body.replace("{baseDir}", str(self.file.parent))


def find(
    places: Iterable[Path], environ: Mapping[str, str], may_read: Callable[[Path], bool] = bool
) -> list[Skill]:
    """A later place wins a name. `may_read` is asked about where each file really is."""
    found: dict[str, Skill] = {}
    for place in dict.fromkeys(places):
        here: dict[str, Skill] = {}
        files = list(islice(skill_files(place, 2, may_read), MAX_SKILLS + 1))
        for file in files[:MAX_SKILLS]:
            skill = load(file, environ, may_read)
            if twin := here.get(skill.name):
                problem = f"{twin.file.parent.name} has the name {skill.name} too"
                skill = Skill(f"{skill.name} ({file.parent.name})", file, problem=problem)
            here[skill.name] = skill
        for file in files[MAX_SKILLS:]:
            name = f"{file.parent.name} and those after it"
            here[name] = Skill(name, file, problem=f"{place} has over {MAX_SKILLS} skills")
        found |= here
    return sorted(found.values(), key=lambda skill: skill.name)


def skill_files(place: Path, depth: int, may_read: Callable[[Path], bool] = bool) -> Iterator[Path]:
    """Collections keep their skills a folder deeper. One with no SKILL.md is named all the same."""
    folders: list[Path] = []
    with suppress(OSError, RuntimeError):
        if place.is_symlink() and not may_read(place.resolve()):  # even names can be private
            yield place / "SKILL.md"
            return
        folders = sorted(f for f in place.iterdir() if f.name[0] not in "._" and not f.is_file())
    for folder in folders:
        own = file_in(folder)
        below = () if own or depth == 1 else skill_files(folder, depth - 1, may_read)
        yield from [file for file in below if os.path.lexists(file)] or [own or folder / "SKILL.md"]


def file_in(folder: Path) -> Path | None:
    with suppress(OSError):
        files = (file for file in sorted(folder.iterdir()) if file.name.lower() == "skill.md")
        return next(files, None)
    return None


def load(file: Path, environ: Mapping[str, str], may_read: Callable[[Path], bool] = bool) -> Skill:
    name = parsing.slug(file.parent.name) or "unnamed"
    try:
        if not may_read(file.resolve()):
            raise parsing.Faulty("it is a link to something private")
        text = unicodedata.normalize("NFC", read_text(file, parsing.MAX_SKILL).replace("\0", ""))
        fields, body = parsing.split(text)
    except (OSError, RuntimeError, parsing.Faulty) as error:
        return Skill(name, file, problem=f"{file}: {getattr(error, 'strerror', None) or error}")
    return Skill(
        name=parsing.slug(fields.get("name") or "") or name,
        file=file,
        description=fields["description"][: parsing.MAX_DESCRIPTION],
        body=body,
        problem=gating.unmet(fields, environ),
        for_people=parsing.is_true(fields.get("user-invocable"), True),
        for_the_model=not parsing.is_true(fields.get("disable-model-invocation"), False),
    )


def listing(skills: Iterable[Skill]) -> str:
    """For the prompt. With very many, descriptions get shorter, and in the end are left out."""
    usable = [skill for skill in skills if skill.for_the_model and not skill.problem]
    for room in (parsing.MAX_DESCRIPTION, 160, 60, 0):
        lines = [f"- {skill.name}: {skill.description[:room]}".rstrip(": ") for skill in usable]
        if len(text := "\n".join(lines)) <= _MAX_LISTING:
            break
    return text[:_MAX_LISTING]
