import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from config.errors import SetupError
from runtime.models.discovery import discover
from runtime.models.names import name_of
from runtime.models.ollama import ollama_url

CHAT, TOOLS = {"capabilities": ["completion"]}, {"capabilities": ["completion", "tools"]}
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}


class Ollama:
    def __init__(self):
        self.installed, self.running, self.page = {}, [], None

    async def handle(self, request):
        if self.page:
            return web.Response(text=self.page)
        if request.path == "/api/show":
            return web.json_response(self.installed[(await request.json())["model"]])
        listed = [{"name": name} for name in self.installed]
        return web.json_response(
            {"models": {"/api/tags": listed, "/api/ps": self.running}[request.path]}
        )

    async def discover(self, **environ):
        return await discover({**self.environ, **environ})


@pytest.fixture
async def ollama(tmp_path):
    ollama, app = Ollama(), web.Application()
    app.router.add_route("*", "/{path:.*}", ollama.handle)
    async with TestServer(app) as ollama.server:
        host = f"127.0.0.1:{ollama.server.port}"
        ollama.environ = {"OLLAMA_HOST": host, "AWS_CONFIG_FILE": str(tmp_path / "aws")}
        yield ollama


async def test_providers_are_tried_in_order(ollama):
    ollama.installed = {"qwen3": TOOLS}
    keys = {"ANTHROPIC_API_KEY": "a", "AWS_BEARER_TOKEN_BEDROCK": "b", "OPENAI_API_KEY": "c"}
    for name, provider in zip(list(keys), ("anthropic", "bedrock", "openai"), strict=True):
        found = await ollama.discover(**keys)
        assert (found.provider, found.api_key.get_secret_value()) == (provider, keys[name])
        keys[name] = " "
    assert (await ollama.discover(**keys)).name == "qwen3"


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_an_address_alone_is_enough(ollama, provider):
    found = await ollama.discover(**{f"{provider.upper()}_BASE_URL": "http://127.0.0.1:9/v1/"})
    assert (found.provider, found.base_url, found.api_key) == (
        provider,
        "http://127.0.0.1:9/v1",
        None,
    )


@pytest.mark.parametrize("variable", ["ANTHROPIC_BASE_URL", "OLLAMA_HOST"])
async def test_a_bad_address_names_its_variable(ollama, variable):
    with pytest.raises(SetupError, match=variable) as caught:
        await ollama.discover(**{variable: "user:hunter2"})
    assert "hunter2" not in str(caught.value)


async def test_aws_credentials_count_only_with_a_region(ollama, tmp_path):
    assert await ollama.discover(**AWS_KEYS) is None
    assert await ollama.discover(AWS_REGION="eu-west-1") is None
    assert (await ollama.discover(**AWS_KEYS, AWS_REGION="eu-west-1")).region == "eu-west-1"
    (tmp_path / "aws").write_text("[default]\nregion = us-east-2\n[profile work]\nregion=us-west-2")
    assert (await ollama.discover(AWS_PROFILE="work")).region == "us-west-2"
    assert await ollama.discover() is None


@pytest.mark.parametrize(
    ("region", "name"),
    [
        ("us-west-2", "us.anthropic.claude-opus-4-6-v1"),
        ("eu-west-1", "eu.anthropic.claude-opus-4-6-v1"),
    ],
)
async def test_bedrocks_model_is_one_that_the_region_can_reach(ollama, region, name):
    assert name_of(await ollama.discover(**AWS_KEYS, AWS_REGION=region)) == name


async def test_ollamas_chat_model_with_tools_is_preferred(ollama):
    ollama.installed = {"nomic": {"capabilities": ["embedding"]}, "old-embed": {}}
    assert await ollama.discover() is None
    ollama.installed["gemma3"] = CHAT
    assert (await ollama.discover()).name == "gemma3"
    ollama.installed |= {"big:cloud": TOOLS | {"remote_host": "https://ollama.com"}, "qwen3": TOOLS}
    found = await ollama.discover()
    assert (found.provider, found.name) == ("openai", "qwen3")
    assert found.base_url == f"http://127.0.0.1:{ollama.server.port}/v1"


async def test_the_window_is_what_ollama_allots_and_not_what_the_model_could_take(ollama):
    info = {"general.architecture": "qwen3", "qwen3.context_length": 40_960}
    card = ollama.installed["qwen3"] = TOOLS | {"model_info": info}
    assert (await ollama.discover()).context_window == 4096
    assert (await ollama.discover(OLLAMA_CONTEXT_LENGTH="64000")).context_window == 40_960
    card["parameters"] = "top_k 20\nnum_ctx      16384"
    assert (await ollama.discover()).context_window == 16_384
    ollama.running = [{"name": "qwen3", "context_length": 8192}]
    assert (await ollama.discover()).context_window == 8192
    card["remote_host"] = "https://ollama.com"
    assert (await ollama.discover()).context_window == 40_960


@pytest.mark.parametrize("page", ["<html>", "[]", '{"models": 3}', '{"models": [1, {}]}'])
async def test_something_else_on_ollamas_port_is_no_model(ollama, page):
    ollama.page = page
    assert await ollama.discover() is None


async def test_an_ollama_that_is_not_running_is_no_model(ollama):
    await ollama.server.close()
    assert await ollama.discover() is None


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ('"gpu:8080"', "http://gpu:8080"),
        ("::", "http://[::1]:11434"),
        ("[::1]:8080", "http://[::1]:8080"),
        ("http://gpu", "http://gpu:80"),
        ("https://example.org/ollama/", "https://example.org:443/ollama"),
    ],
)
def test_ollama_host_is_read_in_its_usual_forms(host, url):
    assert ollama_url(host) == url
