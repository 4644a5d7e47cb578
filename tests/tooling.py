"""Calls a tool as a turn would once the call is cleared, with no model and no chat."""

from dataclasses import dataclass, field, replace

from config.ids import new_id
from config.paths import Home
from config.rights import Rights
from config.settings import PermissionSettings, ToolSettings
from runtime.tools.context import Context, Toolkit
from workspaces.workspace import Workspace


@dataclass
class Listener:
    """The gateway's side of a conversation."""

    key: str = "agent:main:main"
    expected: dict = field(default_factory=dict)
    news: list = field(default_factory=list)
    boards: dict = field(default_factory=dict)

    async def expect(self, name, if_lost):
        self.expected[name] = if_lost

    async def settle(self, name, news):
        del self.expected[name]
        self.news += [news] if news else []

    async def show(self, board, markdown):
        self.boards[board] = markdown


class Bench:
    def __init__(
        self, folder, clock, *, audience=None, project=None, rights=Rights.OWNER, **toolkit
    ):
        """`toolkit` sets `shell`, `web`, `tools`, `permissions` or `skills`."""
        self.home = Home(folder / "home")
        self.home.create()
        self.conversation = Listener()
        media = self.home.media(self.conversation.key)
        self.workspace = Workspace(self.home, "main", audience, media, project)
        self.workspace.own.mkdir(parents=True, exist_ok=True)
        defaults = {"tools": ToolSettings(), "permissions": PermissionSettings(), "skills": {}}
        self.kit = Toolkit(clock=clock, **defaults | {"shell": None, "web": None} | toolkit)
        self.rights = rights
        self.stamps = {}

    def context(self):
        return Context(
            new_id(), self.rights, self.workspace, self.kit, self.conversation, self.stamps
        )

    async def action(self, tool, /, **arguments):
        return await tool.action(self.context(), tool.parse(arguments))

    async def use(self, tool, /, confinement="workspace", **arguments):
        """Returns the `Output`, or raises `ToolError`."""
        action = await self.action(tool, **arguments)
        context = replace(self.context(), action=action, confinement=confinement)
        output = await tool.run(context, tool.parse(arguments))
        self.stamps |= output.stamps or {}
        return output
