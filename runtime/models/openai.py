"""OpenAI's models, and any server that offers its chat completions."""

from collections.abc import Set

import httpx2
import openai

from config.settings import Endpoint
from runtime.messages import Json
from runtime.models import openai_format
from runtime.models.base import Profile, Request
from runtime.models.drafts import Draft
from runtime.models.faults import Complaint
from runtime.models.names import name_of
from runtime.models.remote import NO_KEY, RemoteModel


class OpenAIModel(RemoteModel):
    quirks = openai_format.QUIRKS
    connection_error = openai.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = openai.AsyncOpenAI(
            api_key=self._access.key or NO_KEY,
            base_url=self._access.url or "https://api.openai.com/v1",
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(**self._http_options()),
        )

    async def close(self) -> None:
        await self._client.close()

    def _body(self, request: Request, profile: Profile, quirks: Set[str]) -> Json:
        body: Json = {"model": name_of(self._endpoint), "stream": True}
        if "no usage" not in quirks:
            body["stream_options"] = {"include_usage": True}
        if "no output limit" not in quirks:
            # OpenAI refuses the older name, and many other servers ignore the newer.
            newer = self._access.official or "max_completion_tokens" in quirks
            body["max_completion_tokens" if newer else "max_tokens"] = profile.max_output
        if effort := self._effort(request, quirks):
            body["reasoning_effort"] = effort
        return body | openai_format.prompt(request, self.label, quirks)

    def _effort(self, request: Request, quirks: Set[str]) -> str | None:
        if "no effort setting" in quirks:
            return None
        level = self._endpoint.thinking
        if level == "off" or (request.tools and "no reasoning beside tools" in quirks):
            return "none"
        return None if level == "auto" else level

    def _draft(self) -> Draft:
        return openai_format.OpenAIDraft()

    async def _post(self, body: bytes) -> httpx2.Response:
        if self._access.official and not self._access.key:
            raise self._no_key()
        try:
            response: object = await self._client.post(
                "/chat/completions",
                content=body,
                options={"headers": self._headers(openai.omit)},
                cast_to=httpx2.Response,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except openai.APIStatusError as error:
            raise Complaint(error.body, error.status_code, error.response.headers) from None
        assert isinstance(response, httpx2.Response)  # with this `cast_to` it comes unwrapped
        return response
