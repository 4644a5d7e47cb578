"""What a tool is handed as its first argument."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from config.clock import Clock
from config.rights import Rights
from config.settings import PermissionSettings, SkillSettings, ToolSettings
from runtime.permissions.actions import Action, Confinement
from workspaces.workspace import Workspace

if TYPE_CHECKING:
    from runtime.shell import Shell
    from runtime.web import Web


@dataclass(frozen=True)
class Toolkit:
    """One agent's tool settings, and the services that all agents' tools share."""

    tools: ToolSettings
    permissions: PermissionSettings
    skills: Mapping[str, SkillSettings]
    clock: Clock
    shell: "Shell"
    web: "Web"


class Conversation(Protocol):
    """What a tool may do to its session. It stays usable after the turn has ended."""

    @property
    def key(self) -> str: ...

    async def expect(self, name: str, if_lost: str) -> None:
        """Something runs on in the background. Should Roost die first, the agent gets `if_lost`."""

    async def settle(self, name: str, news: str | None) -> None:
        """It is over. With `news`, the agent is woken by that message, once."""

    async def show(self, board: str, markdown: str) -> None:
        """Post a message, or edit the one that was posted under this name."""


@dataclass(frozen=True)
class Context:
    call: str  # unique, and the same when the call is resumed
    rights: Rights
    workspace: Workspace
    kit: Toolkit
    conversation: Conversation
    stamps: Mapping[str, str] = field(default_factory=dict)  # from the session's earlier results
    # Set once the tool's `check` is cleared. Act on `action.subject`: that is what was judged.
    action: Action | None = None
    confinement: Confinement = "workspace"
