"""Where things live under Roost's home."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from config.errors import SetupError
from config.ids import derived_id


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
    def mcp_file(self) -> Path:
        return self.root / "mcp.json"

    @property
    def mcp_state(self) -> Path:
        return self.state / "mcp"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def browser_profiles(self) -> Path:
        return self.state / "browser"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def log_file(self) -> Path:
        return self.logs / "roost.log"

    @property
    def chat_history(self) -> Path:
        return self.state / "chat-history"

    @property
    def index(self) -> Path:
        return self.state / "index.db"

    @property
    def outgoing(self) -> Path:
        """Files that wait in the outbox."""
        return self.all_media / ".outgoing"

    @property
    def archive(self) -> Path:
        """The parts of transcripts that have been moved out of Redis."""
        return self.all_media / ".transcripts"

    @property
    def shared(self) -> tuple[Path, ...]:
        """What the machines of a cluster have in common."""
        return self.root / "agents", self.root / "rooms", self.skills, self.all_media

    @property
    def all_media(self) -> Path:
        return self.root / "media"

    @property
    def models(self) -> Path:
        return self.state / "models"

    @property
    def skills(self) -> Path:
        return self.root / "skills"

    @property
    def secrets(self) -> tuple[Path, ...]:
        return self.config_file, self.env_file, self.mcp_file, self.state, self.archive

    @property
    def personal(self) -> tuple[Path, ...]:
        """Folders whose parts each belong to one agent, audience or session."""
        return self.root / "agents", self.root / "rooms", self.all_media, self.cache

    @property
    def worktrees(self) -> Path:
        return self.root / "worktrees"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def media(self, session_key: str) -> Path:
        """A session's attachments and command logs. All agents in a group chat share theirs."""
        session_key = re.sub(r"^agent:[^:]+:(?=[^:]+:(group|channel):)", "", session_key)
        readable = re.sub(r"[^a-z0-9]+", "-", session_key.removeprefix("agent:"))[:48]
        return self.all_media / f"{readable}-{derived_id(session_key)[:10]}"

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
