"""What a process makes sure of before it joins: the server, the format, and the shared folders."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from redis import exceptions
from redis.asyncio import Redis

from config.errors import SetupError
from config.ids import new_id
from config.paths import Home
from config.settings import StoreSettings
from config.text import create_atomic, write_atomic
from gateway.store.redis.address import client_for, hang_up
from gateway.store.redis.batches import AWAY

FORMAT_VERSION = 1  # of the keys, and of every JSON value in them
CLOSED = "roost:closed"  # holds why no gateway may run on this data
_MARK = ".roost-volume"


@asynccontextmanager
async def connected(settings: StoreSettings) -> AsyncIterator[Redis]:
    """It waits a few seconds, for a Redis that is starting beside us."""
    assert settings.url
    client = client_for(settings.url.get_secret_value())
    try:
        for wait in (0.25, 0.5, 1, 2, 0):
            try:
                await _check_server(client)
                break
            except exceptions.AuthenticationError:
                raise SetupError("Redis refuses the password in `url` under [store].") from None
            except AWAY:
                if not wait:
                    raise
                await asyncio.sleep(wait)
        yield client
    except exceptions.RedisError as error:
        cause = str(error)[:300].rstrip(".")
        raise SetupError(
            f"Cannot use Redis: {cause}. Start it, or check `url` under [store]."
        ) from None
    finally:
        await hang_up(client)


async def _check_server(client: Redis) -> None:
    info = await client.info("server", "cluster")
    if int(str(info["redis_version"]).split(".")[0]) < 7 or info.get("cluster_enabled"):
        raise SetupError("The store needs Redis 7 or later, or Valkey, and not in cluster mode.")
    if (version := int(await client.get("roost:format") or 0)) > FORMAT_VERSION:
        raise SetupError(
            f"This Redis holds the data of a newer Roost (format {version}; this one reads "
            f"{FORMAT_VERSION}). It has not been touched. Upgrade Roost."
        )


async def risks(client: Redis) -> list[str]:
    """Each with its fix."""
    info, found = await client.info("persistence", "memory"), []
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        found.append("Redis may evict stored messages. Set `maxmemory-policy noeviction`.")
    if not info.get("aof_enabled"):
        found.append(
            "Redis keeps no append-only file, so its restart loses messages. Set `appendonly yes`."
        )
    else:
        with suppress(exceptions.ResponseError):  # hosted ones often hide their settings
            if (await client.config_get("appendfsync")).get("appendfsync", "always") != "always":
                found.append(
                    "A power cut can lose the latest messages in Redis. Set `appendfsync always`."
                )
    given = client.connection_pool.connection_kwargs
    if not (given.get("password") or given.get("ssl_certfile") or given.get("path")):
        found.append(
            "Redis has no password, so whoever reaches it, an agent's commands included, is an "
            "owner. Set `requirepass`, and put that in `url` under [store]."
        )
    return found


async def join(client: Redis, home: Home) -> None:
    if reason := await client.get(CLOSED):
        raise SetupError(str(reason))
    await client.set("roost:format", FORMAT_VERSION, nx=True)
    await _check_volume(client, home)
    await _share_token(client, home.state / "token")


async def _check_volume(client: Redis, home: Home) -> None:
    """The first process marks the folders; any later one has to find those marks."""

    def mark() -> str:
        volume = new_id()
        for folder in home.shared:
            folder.mkdir(mode=0o700, exist_ok=True)
            create_atomic(folder / _MARK, volume.encode())
            volume = (home.shared[0] / _MARK).read_text()
        return volume

    def unmarked(volume: str) -> list[str]:
        marks = (folder / _MARK for folder in home.shared)
        return [
            str(m.parent) for m in marks if not (m.is_file() and m.read_text().strip() == volume)
        ]

    try:
        if not await client.exists("roost:volume"):
            await client.set("roost:volume", await asyncio.to_thread(mark), nx=True)
        volume = str(await client.get("roost:volume"))
        absent = await asyncio.to_thread(unmarked, volume)
    except OSError as error:
        raise SetupError(f"Cannot use {error.filename}: {error.strerror}. Is it mounted?") from None
    if absent:
        raise SetupError(
            f"These are not the folders that the other machines share: {', '.join(absent)}. Mount "
            f"the shared volume there. If you have replaced it on purpose, put {volume} in a file "
            f"{_MARK} in each."
        )


async def _share_token(client: Redis, file: Path) -> None:
    """Where the config gives no token, every process uses the first one's."""
    own = ""
    with suppress(FileNotFoundError):
        own = (await asyncio.to_thread(file.read_text)).strip()
    await client.set("roost:gateway-token", own or secrets.token_urlsafe(32), nx=True)
    if (shared := str(await client.get("roost:gateway-token"))) != own:
        await asyncio.to_thread(write_atomic, file, shared.encode(), 0o600)
