"""A real Redis on loopback, which a test can kill and start again."""

import os
import socket
import subprocess

from redis import exceptions
from redis.asyncio import Redis

from config.paths import Home
from tests.fakes.clock import until

PROGRAM = os.environ.get("REDIS_SERVER", "redis-server")  # or valkey-server
PASSWORD = "not-a-secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options):
        self.folder, self.options, self.port = folder, options, free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.client = Redis.from_url(self.url, decode_responses=True, protocol=2)

    async def __aenter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.client.aclose()
        self.kill()

    async def start(self):
        settings = {"port": self.port, "bind": "127.0.0.1", "dir": self.folder, "save": ""}
        settings |= {"requirepass": PASSWORD, "masterauth": PASSWORD}
        settings |= {"appendonly": "yes", "appendfsync": "always"}
        flags = [word for key, value in settings.items() for word in (f"--{key}", str(value))]
        self.process = subprocess.Popen([PROGRAM, *flags, *self.options], stdout=subprocess.DEVNULL)
        await until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def _answers(self):
        assert self.process.poll() is None, "Redis did not start"
        try:
            return await self.client.ping()
        except exceptions.ConnectionError:
            return False


def machine(folder, name):
    """A home of its own, whose shared folders are links to one volume."""
    home = Home(folder / name)
    home.create()
    for shared in home.shared:
        (folder / "volume" / shared.name).mkdir(parents=True, exist_ok=True)
        if not shared.exists():
            shared.symlink_to(folder / "volume" / shared.name)
    return home
