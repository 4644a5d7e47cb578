"""What `model.name` can mean, and the models used without one."""

from pathlib import Path

from config.errors import SetupError
from config.paths import Home

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM2-360M-Instruct"


def as_path(name: str | None, home: Home) -> Path | None:
    """None for a Hugging Face name. A relative path starts where roost.toml is."""
    if not name:
        return None
    if "://" in name or not name.isprintable() or len(name) > 1024:
        raise SetupError(
            "model.name must be a Hugging Face name such as owner/repository, "
            "or the path of a GGUF file or a folder."
        )
    try:
        # Links are not resolved: the parts of a split file are found by the name given.
        path = home.root / Path(name).expanduser()
    except RuntimeError:
        raise SetupError(f"{name} is in the home of an unknown user. Check model.name.") from None
    looks_like_one = name.startswith(("/", "~", ".")) or (
        name.endswith(".gguf") and ":" not in name
    )
    return path if looks_like_one or path.exists() else None
