"""Whether a skill's requirements are met on this machine."""

import json
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_PRODUCTS = ("roost", "openclaw", "clawdbot", "moltbot")
_SYSTEMS = {"macos": "darwin", "mac": "darwin", "windows": "win32"}


def unmet(fields: Mapping[str, Any], environ: Mapping[str, str]) -> str | None:
    metadata = _table(fields.get("metadata"))
    own = next((_table(metadata[name]) for name in _PRODUCTS if name in metadata), metadata)
    requires = _table(own.get("requires") or fields.get("requires"))
    systems = [_SYSTEMS.get(name.lower(), name.lower()) for name in _names(own.get("os"))]
    if systems and sys.platform not in systems:
        return f"it runs only on {', '.join(systems)}"
    if own.get("always") is True:
        return None

    def installed(program: str) -> bool:
        return shutil.which(program, path=environ.get("PATH")) is not None

    any_of = _names(requires.get("anybins"))
    missing = [
        f"the program {name}" for name in _names(requires.get("bins")) if not installed(name)
    ]
    missing += [f"one of {', '.join(any_of)}"] * bool(any_of and not any(map(installed, any_of)))
    missing += [f"the variable {n}" for n in _names(requires.get("env")) if not environ.get(n)]
    missing += [f"OpenClaw's setting {name}" for name in _names(requires.get("config"))]
    return f"it needs {' and '.join(missing)}" if missing else None


def _table(value: object) -> dict[str, Any]:
    if isinstance(value, str):  # the format allows only strings in `metadata`
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return {str(k).lower(): v for k, v in value.items()} if isinstance(value, dict) else {}


def _names(value: object) -> list[str]:
    names = value if isinstance(value, list) else str(value or "").replace(",", " ").split()
    return [str(name).replace("\0", "").encode(errors="replace").decode() for name in names]
