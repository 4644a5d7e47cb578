"""Keys: where they come from, where they may go, and what is said when they are missing."""

import re
from dataclasses import replace

import pytest

from config.settings import Endpoint
from runtime.models.access import VARIABLES, access_to
from runtime.models.base import ModelError
from tests.runtime.model_kit import Kit, ask, every_provider, failure


@pytest.fixture
async def kit(tmp_path, clock):
    async with Kit(tmp_path, clock) as kit:
        yield kit


@every_provider
async def test_the_environments_key_goes_to_the_environments_server(kit, provider, monkeypatch):
    monkeypatch.setenv(VARIABLES[provider].keys[-1], kit.server.api_key)
    monkeypatch.setenv(VARIABLES[provider].url, kit.server.url)
    assert (await ask(kit.model(provider, api_key=None, base_url=None))).text == "re: hi"


@every_provider
async def test_the_environments_secrets_never_go_to_another_server(kit, provider, monkeypatch):
    for name in (*VARIABLES[provider].keys, "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "precious")
    monkeypatch.setenv(VARIABLES[provider].headers, "X-Gate: precious\nAuthorization: precious")
    kit.server.api_key = None
    if provider == "bedrock":
        await ask(kit.model(provider, api_key="its-own"))
        assert "credentials" in str(await failure(kit.model(provider, region="eu-west-3")))
    else:
        await ask(kit.model(provider))
    assert [
        r for r in kit.server.requests if "precious" not in str(r.headers)
    ] == kit.server.requests


@pytest.mark.parametrize(
    ("provider", "url", "sent"),
    [
        ("anthropic", None, True),
        ("anthropic", "https://api.anthropic.com/v1", True),
        ("anthropic", "http://api.anthropic.com", False),
        ("anthropic", "https://api.anthropic.com.example.org", False),
        ("openai", "https://eu.api.openai.com/v1", True),
        ("openai", "https://api.openai.com@example.org/v1", False),
        ("bedrock", "https://bedrock-runtime.eu-west-1.amazonaws.com", True),
        ("bedrock", "https://bedrock-runtime.s3.amazonaws.com", False),
    ],
)
def test_only_the_providers_own_addresses_get_its_key(provider, url, sent):
    environ = {VARIABLES[provider].keys[0]: "key"}
    assert (access_to(Endpoint(provider=provider, base_url=url), environ).key == "key") == sent


async def test_bedrock_signs_with_aws_credentials_for_its_region(kit, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", kit.server.api_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("AWS_REGION", "eu-central-1")
    await ask(kit.model("bedrock", api_key=None))
    (sent,) = kit.server.requests
    assert "/eu-central-1/bedrock/aws4_request" in sent.headers["authorization"]
    assert sent.model == "eu.anthropic.claude-opus-4-6-v1"
    assert "needs a region" in str(await failure(kit.model("bedrock", api_key=None, region="U S")))


async def test_bedrock_takes_up_credentials_that_a_sign_in_renews(kit, monkeypatch, tmp_path):
    def sign_in(token):
        keys = f"aws_access_key_id={kit.server.api_key}\naws_secret_access_key=dummy"
        (tmp_path / "aws").write_text(f"[default]\n{keys}\naws_session_token={token}")

    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
    expired = "The security token included in the request is expired"
    kit.server.rejects(lambda sent: sent.headers["x-amz-security-token"] == "old", 403, expired)
    model = kit.model("bedrock", api_key=None, region="us-east-1")
    sign_in("old")
    assert (await failure(model)).fault == "setup" and len(kit.server.requests) == 1
    sign_in("new")
    assert (await ask(model)).text == "re: hi"


@pytest.fixture
def official(kit, monkeypatch, tmp_path):
    """The fake server passes for each provider's own."""
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    for provider, variables in VARIABLES.items():
        own = replace(variables, own_origins=re.escape(kit.server.url))
        monkeypatch.setitem(VARIABLES, provider, own)


@pytest.mark.parametrize(
    ("provider", "fix"),
    [("anthropic", "ANTHROPIC_API_KEY"), ("openai", "OPENAI_API_KEY"), ("bedrock", "AWS_REGION")],
)
async def test_what_is_missing_is_named_before_anything_is_sent(kit, official, provider, fix):
    model = kit.model(provider, api_key=None)
    assert (await model.profile()).context_window >= 200_000
    error = await failure(model)
    assert error.fault == "setup"
    assert fix in str(error)
    assert not kit.server.requests


async def test_openai_itself_gets_its_key_and_the_newer_output_limit(kit, official, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", kit.server.api_key)
    await ask(kit.model("openai", api_key=None, max_output=99))
    body = kit.server.requests[0].body
    assert (body.get("max_tokens"), body["max_completion_tokens"]) == (None, 99)


async def test_a_key_with_a_stray_character_is_explained(kit, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-abc\u200bdef")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", kit.server.url)
    assert "paste it again" in str(await failure(kit.model(api_key=None)))


async def test_a_server_on_this_machine_is_not_reached_through_a_proxy(kit, monkeypatch):
    monkeypatch.setenv("http_proxy", kit.spare.url)
    monkeypatch.setenv("no_proxy", "")
    await ask(kit.model("openai"))
    assert (len(kit.server.requests), len(kit.spare.requests)) == (1, 0)


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "/no/such.pem"), ("all_proxy", "socks://u:pw@127.0.0.1")]
)
async def test_a_variable_that_no_client_can_be_built_with_is_named(kit, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ModelError, match="SSL_CERT_FILE, and that any proxy") as caught:
        await kit.model("openai", base_url="https://model.invalid").profile()  # sends nothing
    assert caught.value.fault == "setup" and "pw" not in str(caught.value)
