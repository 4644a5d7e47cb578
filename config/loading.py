"""From roost.toml and .env to `Settings`, or to one error that lists every mistake."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from config import toml
from config.environment import parse_env, read_env, read_if_present
from config.errors import SetupError
from config.mistakes import Mistakes
from config.names import nearest, shown, suggest
from config.paths import Home
from config.settings import TERMINAL, WEB, ChannelSettings, Settings, VoiceSettings
from config.tidying import InstalledChannels, Tidier

__all__ = ["load", "read_env"]

Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")


def load(
    home: Home,
    environ: Mapping[str, str],
    channel_settings: InstalledChannels,
    draft: str | None = None,
) -> Settings:
    """`channel_settings` loads each installed channel's model; only configured ones are called.

    A `draft` is read in place of roost.toml.
    """
    from_file, problems = parse_env(home)
    try:
        text = read_if_present(home.config_file) if draft is None else draft
        document = toml.parse(text, home.config_file)
    except SetupError as error:
        raise SetupError("\n".join([*problems, str(error)])) from None

    mistakes = Mistakes()
    tidier = Tidier({**from_file, **environ}, channel_settings, mistakes)
    data = {key: value for key, value in tidier.tidy(document).items() if value != {}}

    def validate(model: type[Model], table: object, *path: str) -> Model | None:
        try:
            return model.model_validate(table, context=home)
        except ValidationError as error:
            mistakes.add_invalid(error, path)
            return None

    def channel(name: str, model: type[ChannelSettings]) -> ChannelSettings | None:
        """An account takes from its channel's table all that it leaves out, but for secrets."""
        table = data["channels"][name]
        if not (own := _part(table, "accounts", dict)):
            return validate(model, table, "channels", name)
        table = {key: value for key, value in table.items() if key != "accounts"}
        shared = {key: value for key, value in table.items() if not _is_private(model, key)}
        accounts = {"default": validate(model, table, "channels", name)} if shared != table else {}
        for account, keys in own.items():
            merged = shared | keys if isinstance(keys, dict) else keys
            accounts[account] = validate(model, merged, "channels", name, "accounts", account)
        valid = {account: each for account, each in accounts.items() if each}
        whole = validate(ChannelSettings, {"accounts": valid}, "channels", name)
        return whole and next(
            (e.model_copy(update={"accounts": valid}) for e in valid.values()), None
        )

    if isinstance(data.get("channels"), dict):
        tables = {name: channel(name, model) for name, model in tidier.channels.items()}
        data["channels"] = {name: table for name, table in tables.items() if table}
    settings = validate(Settings, data)
    _check_references(data, [*channel_settings, TERMINAL, WEB], mistakes)
    _check_teams(data, list(channel_settings), mistakes)
    _check_identity_links(data, [*channel_settings, TERMINAL, WEB], mistakes)

    problems += mistakes.messages(home.config_file, text)
    if problems or settings is None:
        raise SetupError("\n".join(problems))
    return _with_inherited(settings)


def _is_private(model: type[ChannelSettings], key: str) -> bool:
    return key == "webhook_url" or "SecretStr" in str(model.model_fields[key].annotation)


def _with_inherited(settings: Settings) -> Settings:
    """Each agent's tables, on top of the shared ones."""
    agents = {}
    for agent_id, own in settings.agents.items():
        tools = settings.tools.overridden_by(own.tools)
        inherited = {
            "model": own.model
            and (own.model.on_top_of(settings.model) if settings.model else own.model),
            "permissions": settings.permissions.overridden_by(own.permissions),
            "heartbeat": settings.heartbeat.overridden_by(own.heartbeat),
            "voice": _voice_of(own.voice, settings.voice),
            "tools": tools.model_copy(update={"deny": settings.tools.deny + own.tools.deny}),
        }
        agents[agent_id] = own.model_copy(update=inherited)
    return settings.model_copy(update={"agents": agents})


def _voice_of(own: VoiceSettings, shared: VoiceSettings) -> VoiceSettings:
    """What is heard goes to the shared service, whoever speaks."""
    voice, service = own.on_top_of(shared), ("provider", "api_key", "base_url")
    hearing = shared.transcription.on_top_of(shared if shared.provider else voice, *service)
    return voice.model_copy(update={"transcription": own.transcription.on_top_of(hearing)})


# These checks read the document rather than `Settings`, so that they run beside other mistakes.


def _check_references(data: dict[str, Any], channels: Collection[str], mistakes: Mistakes) -> None:
    agents = list(_part(data, "agents", dict) or Settings().agents)
    for position, route in enumerate(_part(data, "routes", list)):
        for key, valid in (("agent", agents), ("channel", channels)):
            if (name := _part(route, key, str).lower()) and name not in valid:
                mistakes.add(("routes", position, key), f"no such {key}. {suggest(name, valid)}")
    hooks = _part(data, "hooks", dict)
    named = {("hooks", "named", name): hook for name, hook in _part(hooks, "named", dict).items()}
    for path, hook in [(("hooks",), hooks), *named.items()]:
        if (name := _part(hook, "agent", str).lower()) and name not in agents:
            mistakes.add((*path, "agent"), f"no such agent. {suggest(name, agents)}")
    for name in _part(_part(data, "sessions", dict), "channels", dict):
        if name not in channels:
            advice = suggest(name, channels)
            mistakes.add(("sessions", "channels", name), f"no such channel. {advice}")


def _check_teams(data: dict[str, Any], channels: Collection[str], mistakes: Mistakes) -> None:
    agents, teams = list(_part(data, "agents", dict) or Settings().agents), dict[str, str]()
    for kind, key, extra in (("groups", "members", ()), ("agents", "accepts_from", ("*",))):
        for name, table in _part(data, kind, dict).items():
            for position, agent in enumerate(str(each).lower() for each in _part(table, key, list)):
                if agent not in (*agents, *extra):
                    advice = suggest(agent, agents)
                    mistakes.add((kind, name, key, position), f"no such agent. {advice}")
    for name, table in _part(data, "groups", dict).items():
        for position, chat in enumerate(str(each).lower() for each in _part(table, "chats", list)):
            path, (channel, colon, _) = ("groups", name, "chats", position), chat.partition(":")
            if (holder := teams.setdefault(chat, name)) != name:
                mistakes.add(path, f'the group "{shown(holder)}" is in this chat. Keep one.')
            elif colon and channel not in channels:
                mistakes.add(path, f"no such channel. {suggest(channel, channels)}")


def _check_identity_links(
    data: dict[str, Any], channels: Collection[str], mistakes: Mistakes
) -> None:
    links = _part(_part(data, "sessions", dict), "identity_links", dict)
    holders: dict[str, str] = {}
    for person in links:
        for position, written in enumerate(_part(links, person, list)):
            path = ("sessions", "identity_links", person, position)
            account = str(written).lower()
            channel = account.partition(":")[0]
            if (holder := holders.setdefault(account, person)) != person:
                mistakes.add(
                    path, f'this account is also linked to "{shown(holder)}". Keep one link.'
                )
            elif channel not in channels and nearest(channel, channels, cutoff=0.8):
                mistakes.add(path, f"no such channel. {suggest(channel, channels)}")


def _part(table: object, key: str, kind: type[T]) -> T:
    """`table[key]`, or an empty `kind` where validation has complained about the shape."""
    value = table.get(key) if isinstance(table, dict) else None
    return value if isinstance(value, kind) else kind()
