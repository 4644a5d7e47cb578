"""Skills: folders with a SKILL.md in the Agent Skills format. Everything here blocks."""

from pathlib import Path

BUNDLED = Path(__file__).with_name("bundled")
