"""The skills that a workspace has. It blocks."""

import os
from pathlib import Path

from skills import BUNDLED, catalog
from skills.catalog import Skill
from workspaces.workspace import Workspace, inside


def agents_skills(workspace: Workspace) -> Path:
    return workspace.home.agent(workspace.agent).resolve() / "skills"


def skills_of(workspace: Workspace) -> list[Skill]:
    shared = [BUNDLED, workspace.home.skills, agents_skills(workspace)]
    skills = catalog.find(shared[:1], os.environ)  # judging paths is half of the cost
    skills += catalog.find(shared[1:], os.environ, lambda file: may_read(workspace, file))
    own = [] if workspace.root / "skills" in shared else [workspace.root / "skills"]
    # Others can write in a workspace, so there a link may lead nowhere else.
    skills += catalog.find(
        own,
        os.environ,
        lambda file: workspace.zone(file) == "inside" and inside(file, workspace.root),
    )
    return sorted({skill.name: skill for skill in skills}.values(), key=lambda skill: skill.name)


def may_read(workspace: Workspace, resolved: Path) -> bool:
    return workspace.zone(resolved) not in ("secret", "forbidden")
