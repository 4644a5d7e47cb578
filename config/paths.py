"""Where things live under Roost's home."""

import os
from dataclasses import dataclass
from pathlib import Path

from config.errors import SetupError


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("ROOST_HOME") or "~/.roost").expanduser().resolve())

    @property
    def config_file(self) -> Path:
        return self.root / "roost.toml"

    @property
    def env_file(self) -> Path:
        return self.root / ".env"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def chat_history(self) -> Path:
        return self.state / "chat-history"

    @property
    def models(self) -> Path:
        return self.state / "models"

    def guarded(self) -> list[Path]:
        """What belongs to Roost or to particular people, even when it lies inside a project.

        Resolved, since people link an agent's home to where they keep their notes.
        """
        names = ("agents", "rooms", "media", "mcp.json")
        own = (self.config_file, self.env_file, self.state, *(self.root / n for n in names))
        return [path.resolve() for path in (*own, *self.root.glob("agents/*"))]

    def agent(self, agent_id: str) -> Path:
        return self.root / "agents" / agent_id

    def room(self, agent_id: str, audience: str) -> Path:
        return self.root / "rooms" / agent_id / audience

    def create(self) -> None:
        try:
            for folder in (self.root, self.state, self.logs):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot create {error.filename}: {error.strerror}. "
                "Set ROOST_HOME to a folder that you can write to."
            ) from None
