"""From `[store] url` to a client."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.asyncio import Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from config.errors import SetupError

_ANSWER_WITHIN = 5.0
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")


def client_for(url: str) -> Redis:
    """It repeats nothing by itself: only the caller knows what is safe to repeat."""
    parts = urlsplit(url)
    query, is_tls = dict(parse_qsl(parts.query)), parts.scheme.startswith("rediss")
    known = _TLS_OPTIONS * is_tls + _SENTINEL_OPTIONS * ("sentinel" in parts.scheme)
    if query.keys() - {*known, "db"}:
        raise SetupError(
            f"`url` under [store] takes only these options: {', '.join((*known, 'db'))}."
        )
    options: dict[str, Any] = {"decode_responses": True, "protocol": 2}
    options |= {"socket_timeout": _ANSWER_WITHIN, "socket_connect_timeout": 2}
    options["retry"] = Retry(NoBackoff(), 0)
    try:
        if "sentinel" not in parts.scheme:
            return Redis.from_url(url, **options)
        login, _, hosts = parts.netloc.rpartition("@")
        places = [urlsplit(f"//{host}") for host in hosts.split(",")]
        sentinels = [(place.hostname or "", place.port or 26379) for place in places]
        service, _, database = parts.path.strip("/").partition("/")
        if not service:
            raise ValueError
        options |= {"ssl": True} if is_tls else {}
        options |= {key: query[key] for key in _TLS_OPTIONS if key in query}
        theirs = {key.partition("_")[2]: query.get(key) for key in _SENTINEL_OPTIONS}
        user, _, password = map(unquote, login.partition(":"))
        watchers = Sentinel(sentinels, sentinel_kwargs=options | theirs | {"socket_timeout": 1})
        options |= {"db": int(database or query.get("db", "0"))}
        client: Redis = watchers.master_for(
            unquote(service), username=user or None, password=password or None, **options
        )
        return client
    except ValueError:  # whose message could quote the password
        raise SetupError(
            "`url` under [store] cannot be read. It looks like redis://:PASSWORD@HOST:6379/0, or "
            "redis+sentinel://:PASSWORD@HOST,HOST/SERVICE. Percent-encode signs in the password."
        ) from None


async def hang_up(client: Redis) -> None:
    await client.aclose(close_connection_pool=True)
    if watchers := getattr(client.connection_pool, "sentinel_manager", None):
        for each in watchers.sentinels:
            await each.aclose()
