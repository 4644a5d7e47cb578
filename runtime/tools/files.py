"""Reading and writing files in the workspace."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from config.text import decode, write_atomic
from runtime.tools.base import ToolError, tool
from runtime.turn import Turn

_MAX_FILE = 10_000_000
_MAX_SHOWN = 60_000


@tool(effect="read")
def read(turn: Turn, path: str, offset: Annotated[int, Field(ge=1)] = 1) -> str:
    """Read a text file, or list a folder.

    Args:
        path: Relative to the workspace.
        offset: The line to start from.
    """
    file = _inside(turn, path)
    if file.is_dir():
        names = sorted(f"{child.name}{'/' if child.is_dir() else ''}" for child in file.iterdir())
        return "\n".join(names)[:_MAX_SHOWN] or "The folder is empty."
    if not file.is_file():
        raise ToolError(f"There is no file at {path}.")
    if file.stat().st_size > _MAX_FILE:
        raise ToolError(f"{path} is larger than the limit of {_MAX_FILE:,} bytes.")
    text = decode(file.read_bytes())
    if "\0" in text:
        raise ToolError(f"{path} is not a text file.")
    rest = "\n".join(text.split("\n")[offset - 1 :])
    if len(rest) <= _MAX_SHOWN:
        return rest or "There is nothing to show."
    shown = rest[:_MAX_SHOWN].rpartition("\n")[0] or rest[:_MAX_SHOWN]
    following = offset + shown.count("\n") + 1
    return f"{shown}\n[There is more: continue with offset={following}.]"


@tool(effect="unsafe")
def write(turn: Turn, path: str, content: str) -> str:
    """Create a text file, or replace all of its content.

    Args:
        path: Relative to the workspace. Missing folders are created.
    """
    file = _inside(turn, path)
    if file.exists() and not file.is_file():
        raise ToolError(f"{path} is not a regular file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(file, content.encode())
    return f"Wrote {path}."


def _inside(turn: Turn, path: str) -> Path:
    try:
        file = turn.workspace.resolve(path)
    except (ValueError, RuntimeError) as error:
        raise ToolError(f"That is not a usable path: {error}") from None
    if not turn.workspace.holds(file):
        raise ToolError(f"{path} is outside the workspace.")
    turn.workspace.own.mkdir(parents=True, exist_ok=True)
    return file
