"""Where this shell and .env disagree, so that a service would not run on what was checked."""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial

from config import editing, toml
from config.environment import VARIABLE, read_env, read_if_present
from config.errors import SetupError
from config.mistakes import strings_in
from config.paths import Home
from gateway import managers
from gateway.doctor.findings import Finding


def check_variables(home: Home, environ: Mapping[str, str]) -> Iterator[Finding]:
    saved = read_env(home)
    for name, value in saved.items():
        if environ.get(name, value).strip() != value.strip():
            text = f"This shell exports another {name} than .env has, and the shell's wins here."
            fix = f"Run `unset {name}`, and take it out of your shell's profile; or correct .env."
            yield Finding("config", "warning", text, fix)

    if not _has_a_service(home):
        return
    written = " ".join(strings_in(toml.parse(read_if_present(home.config_file), home.config_file)))
    needed = set(re.findall(rf"(?<!\$)\$\{{({VARIABLE})\}}", written)) - {"HOME", *saved}
    for name in sorted(needed & environ.keys()):
        text = f"roost.toml needs {name}, which the service does not get from this shell."
        copy = partial(editing.set_secret, home, name, environ[name].strip())
        yield Finding("config", "warning", text, f"Add it to {home.env_file}.", copy)


def _has_a_service(home: Home) -> bool:
    manager = managers.launchd if sys.platform == "darwin" else managers.systemd
    try:
        return manager(home).file.exists()
    except (SetupError, OSError):  # nor could one have been installed from here
        return False
