"""The OpenAI client, fitted to llama.cpp's server."""

from typing import Any

from pydantic import SecretStr

from config.settings import Endpoint, Price, Thinking
from runtime.models.base import ModelError, Profile
from runtime.models.catalog import Entry
from runtime.models.local.server import Server
from runtime.models.openai import OpenAIModel


class Client(OpenAIModel):
    def __init__(self, label: str, server: Server, profile: Profile, thinking: Thinking) -> None:
        super().__init__(
            Endpoint(
                provider="openai",
                name="local",
                base_url=f"{server.url}/v1",
                api_key=SecretStr(server.key),
                thinking=thinking,
            )
        )
        self.label = label  # replies are signed with it, and their reasoning goes back by it
        self.child = server.child
        self._entry = Entry(profile, Price(input=0, output=0), None)

    async def close(self) -> None:
        try:
            await self.child.stop()
        finally:
            await super().close()

    def _http_options(self) -> dict[str, Any]:
        # llama.cpp offers to keep a connection open, then closes it after a streamed reply.
        return {**super()._http_options(), "headers": {"Connection": "close"}}

    def _unreachable(self, error: BaseException | None) -> ModelError:
        return ModelError("unavailable", f"{self.label} stopped, perhaps for lack of memory.")
