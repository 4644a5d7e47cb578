"""Claude on Amazon Bedrock, with a bearer key or the AWS credential chain."""

import asyncio
import json
import os
import re

import anthropic
import botocore.eventstream  # loaded here, off the event loop, for the framing
import botocore.session
import httpx2
from botocore import exceptions
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials, ReadOnlyCredentials

from config.settings import Endpoint
from runtime.models.access import aws_region
from runtime.models.anthropic import MessagesModel
from runtime.models.base import ModelError
from runtime.models.faults import Complaint
from runtime.models.framing import AwsEventStream, Framing
from runtime.models.remote import NO_KEY

_PASSING = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.CredentialRetrievalError,
)


class BedrockModel(MessagesModel):
    """It signs by itself: the SDK would keep the first credentials that it read, for ever."""

    def __init__(self, endpoint: Endpoint) -> None:
        region = endpoint.region or aws_region(os.environ) or ""
        super().__init__(endpoint.model_copy(update={"region": region}))  # for the default name
        self._region = region if re.fullmatch(r"[a-z0-9-]+", region) else None
        self._source: Credentials | None = None
        self._credentials: ReadOnlyCredentials | None = None
        region = self._region or "unknown"
        self._client = anthropic.AsyncAnthropicBedrock(
            api_key=self._access.key or NO_KEY,
            aws_region=region,
            base_url=self._access.url or f"https://bedrock-runtime.{region}.amazonaws.com",
            max_retries=0,
            http_client=anthropic.DefaultAioHttpClient(
                auth=None if self._access.key else self._signed, **self._http_options()
            ),
        )

    def _framing(self) -> Framing:
        return AwsEventStream()

    async def _post(self, body: bytes) -> httpx2.Response:
        # The region is part of the provider's address and of a signature.
        if not self._region and not (self._access.url and self._access.key):
            problem = "needs a region such as us-east-1: set `region` or AWS_REGION"
            raise ModelError("setup", f"{self.label} {problem}.")
        fields = json.loads(body)  # the SDK moves some into the path
        if self._access.key:
            return await self._send(body=fields)
        self._credentials = used = await asyncio.to_thread(self._look_for_credentials)
        try:
            return await self._send(body=fields)
        except Complaint as complaint:
            if complaint.status != 403:
                raise
            self._source = None  # they may have expired, and a sign-in have written new ones
            self._credentials = await asyncio.to_thread(self._look_for_credentials)
            if self._credentials == used:
                raise
        return await self._send(body=fields)

    def _look_for_credentials(self) -> ReadOnlyCredentials:
        try:
            if source := self._source or botocore.session.Session().get_credentials():
                self._source = source
                return source.get_frozen_credentials()
        except _PASSING:
            problem = "could not fetch its AWS credentials: try again, or sign in to AWS"
            raise ModelError("unavailable", f"{self.label} {problem}.") from None
        except (exceptions.BotoCoreError, exceptions.ClientError, RuntimeError):
            self._source = None
        problem = "has no usable AWS credentials: sign in to AWS, or set `api_key`"
        raise ModelError("setup", f"{self.label} {problem}.")

    def _signed(self, request: httpx2.Request) -> httpx2.Request:
        signed = AWSRequest(request.method, str(request.url), data=request.content)
        SigV4Auth(self._credentials, "bedrock", self._region).add_auth(signed)
        request.headers.update(dict(signed.headers))
        return request
