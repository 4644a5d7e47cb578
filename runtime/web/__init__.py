"""The web and document services that all agents' tools share."""

from collections.abc import Mapping

from config.clock import Clock


class Web:
    def __init__(self, clock: Clock, environ: Mapping[str, str], resolver: object = None) -> None:
        self._clock = clock

    async def close(self) -> None:
        pass
