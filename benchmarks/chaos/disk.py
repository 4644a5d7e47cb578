"""Two ways for a gateway's disk to be full."""

import asyncio
import os
import shutil
import subprocess
from contextlib import suppress

import psutil


class SmallDisk:
    """A tmpfs, which takes a mount namespace: run under `unshare -Urm`."""

    def __init__(self, folder, megabytes):
        folder.mkdir(parents=True, exist_ok=True)
        options = f"size={megabytes}m,mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "soak", folder], check=True)
        self._ballast = folder / "ballast"

    async def fill(self):
        await asyncio.to_thread(self._fill)

    def free(self):
        self._ballast.unlink()

    def _fill(self):
        with self._ballast.open("wb", buffering=0) as file, suppress(OSError):
            while room := shutil.disk_usage(self._ballast).free:
                os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), room // 2 + 1)


class SizeLimit:
    """No file of the process can be written to. That needs no privilege."""

    def __init__(self, member):
        self._member = member

    async def fill(self):
        self._limit(0)

    def free(self):
        self._limit(psutil.RLIM_INFINITY)

    def _limit(self, size):
        if self._member.is_alive:
            self._member.process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))
