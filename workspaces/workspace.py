"""Where a turn works, and what it may reach from there."""

from dataclasses import dataclass
from pathlib import Path

from config.paths import Home


@dataclass(frozen=True)
class Workspace:
    home: Home
    own: Path  # the agent's home in an owner's private chat, else the audience's room
    project: Path | None = None

    @property
    def root(self) -> Path:
        return self.project or self.own

    def resolve(self, path: str) -> Path:
        """The file that `path` really names, once `~`, `..` and links are followed."""
        return (self.root / Path(path).expanduser()).resolve()

    def holds(self, resolved: Path) -> bool:
        if resolved.is_relative_to(self.own.resolve()):
            return True
        if any(within(resolved, guarded) for guarded in self.home.guarded()):
            return False
        return resolved.is_relative_to(self.root.resolve())


def within(path: Path, folder: Path) -> bool:
    """Ignores letter case, as some file systems do. Use it to refuse, never to allow."""
    return Path(str(path).casefold()).is_relative_to(str(folder).casefold())
