"""Files that hold keys and passwords, known by their names."""

import re
from pathlib import Path

_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".docker", ".kube", ".azure", ".password-store"})
_NAMES = re.compile(
    r"\.env(\.(?!(example|sample|template)$).*)?|\.netrc|\.npmrc|\.pypirc|\.pgpass"
    r"|\.git-credentials|secrets\.json|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(pem|key|p12|pfx|jks)",
    re.IGNORECASE | re.DOTALL,
)
_PUBLIC = frozenset({"cacert.pem", "cert.pem", "roots.pem"})  # trust lists, which pip needs
_PLACES = re.compile(
    r"^/(private/)?etc/(g?shadow-?|sudoers(\.d/.*)?)$|^/proc/.+/(environ|mem)$"
    r"|/\.config/(gh|gcloud)(/|$)",
    re.IGNORECASE,
)
# Much the same names, as git writes them.
IGNORE_PATTERNS = (
    *sorted(_FOLDERS),
    *(".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", ".netrc", ".npmrc"),
    *(".pypirc", ".pgpass", ".git-credentials", "secrets.json", "id_rsa", "id_ed25519"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", *(f"!{name}" for name in sorted(_PUBLIC))),
)


def is_secret_name(name: str) -> bool:
    """Whether a file or folder of this name is a secret wherever it lies."""
    return name.lower() in _FOLDERS or (name not in _PUBLIC and bool(_NAMES.fullmatch(name)))


def may_follow(link: Path, roost_home: Path) -> bool:
    """For the owner's own Markdown files, where a command may have left a link to a secret."""
    target = link.resolve()
    if target == link:  # no link at all, as nearly always
        return True
    home = roost_home.resolve()
    is_roosts = target.is_relative_to(home) and not target.is_relative_to(home / "agents")
    return target.parent == link.parent.resolve() or not (is_roosts or is_secret(target))


def is_secret(resolved: Path) -> bool:
    return (
        is_secret_name(resolved.name)
        or not _FOLDERS.isdisjoint(part.lower() for part in resolved.parts)
        or bool(_PLACES.search(str(resolved)))
    )
