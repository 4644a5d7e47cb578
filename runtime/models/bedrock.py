"""Claude on Amazon Bedrock, with a bearer key or the AWS credential chain."""

import json
import os

import anthropic
import botocore.eventstream  # noqa: F401 - loaded here, off the event loop, for the framing
import httpx2
from botocore.exceptions import BotoCoreError, ClientError

from config.settings import Endpoint
from runtime.models.anthropic import MessagesModel
from runtime.models.base import ModelError
from runtime.models.framing import AwsEventStream, Framing
from runtime.models.remote import NO_KEY


class BedrockModel(MessagesModel):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        region = endpoint.region or _usual_region()
        # The region is part of the provider's address and of a signature.
        self._lacks_region = not region and not (self._access.url and self._access.key)
        region = region or "unknown"
        self._client = anthropic.AsyncAnthropicBedrock(
            api_key=NO_KEY,
            aws_region=region,
            base_url=self._access.url or f"https://bedrock-runtime.{region}.amazonaws.com",
            max_retries=0,
            http_client=anthropic.DefaultAioHttpClient(**self._http_options()),
        )
        # Passed to the constructor, None would fetch the environment's key for any server.
        self._client.api_key = self._access.key

    def _framing(self) -> Framing:
        return AwsEventStream()

    async def _post(self, body: bytes) -> httpx2.Response:
        if self._lacks_region:
            raise ModelError("setup", f"{self.label} has no region: set `region` or AWS_REGION.")
        try:
            return await self._send(body=json.loads(body))  # the SDK moves fields into the path
        except (BotoCoreError, ClientError, RuntimeError) as error:
            if self._access.key:
                raise
            problem = "has no usable AWS credentials: sign in to AWS, or set `api_key`"
            raise ModelError("setup", f"{self.label} {problem}.") from error


def _usual_region() -> str | None:
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    import botocore.session

    try:
        return botocore.session.Session().get_config_variable("region") or None
    except BotoCoreError:  # a profile that is missing or does not parse has no region
        return None
