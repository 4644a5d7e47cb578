"""Claude through Anthropic's API, or any server that speaks it."""

from collections.abc import Set
from functools import partial

import anthropic
import httpx2

from config.settings import Endpoint
from runtime.messages import Json
from runtime.models import anthropic_format
from runtime.models.base import ModelError, Profile, Request
from runtime.models.drafts import Draft
from runtime.models.faults import Complaint
from runtime.models.names import name_of
from runtime.models.remote import NO_KEY, RemoteModel


class MessagesModel(RemoteModel):
    """What Anthropic's API and Bedrock have in common."""

    quirks = anthropic_format.QUIRKS
    connection_error = anthropic.APIConnectionError
    _client: "anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock"

    async def close(self) -> None:
        await self._client.close()

    def _body(self, request: Request, profile: Profile, quirks: Set[str]) -> Json:
        name = name_of(self._endpoint)
        body = {"model": name, "max_tokens": profile.max_output, "stream": True}
        body |= anthropic_format.prompt(request, self.label, quirks)
        return body | anthropic_format.thinking(name, self._endpoint.thinking, body, quirks)

    def _draft(self) -> Draft:
        return anthropic_format.AnthropicDraft()

    async def _send(
        self, *, content: bytes | None = None, body: Json | None = None
    ) -> httpx2.Response:
        try:
            response: object = await self._client.post(
                "/v1/messages",
                content=content,
                body=body,
                options={"headers": self._headers(anthropic.omit)},
                cast_to=httpx2.Response,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
        except anthropic.APIStatusError as error:
            raise Complaint(error.body, error.status_code, error.response.headers) from None
        assert isinstance(response, httpx2.Response)  # with this `cast_to` it comes unwrapped
        return response


class AnthropicModel(MessagesModel):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        access = self._access
        connect = partial(
            anthropic.AsyncAnthropic,
            base_url=(access.url or "https://api.anthropic.com").removesuffix("/v1"),
            max_retries=0,
            http_client=anthropic.DefaultAioHttpClient(**self._http_options()),
        )
        try:
            # With no key, the SDK looks for a signed-in profile or a federated identity.
            self._client = client = connect(
                api_key=access.key or (None if access.official else NO_KEY)
            )
            self._signed_in = bool(client.api_key or client.credentials)
        except anthropic.AnthropicError:  # the profile is missing or damaged
            self._client, self._signed_in = connect(api_key=NO_KEY), False

    async def _post(self, body: bytes) -> httpx2.Response:
        if not self._signed_in:
            raise self._no_key()
        try:
            return await self._send(content=body)
        except anthropic.APIConnectionError:
            raise
        except anthropic.AnthropicError:  # all that is left is a profile's or federation's token
            problem = "could not sign in: check the Anthropic profile, or set `api_key`"
            raise ModelError("setup", f"{self.label} {problem}.") from None
