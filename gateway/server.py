"""The gateway's HTTP port. Hooks check their callers; all else but probes needs the token."""

import hmac
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict

from aiohttp import web
from aiohttp.typedefs import Handler

from channels.base import Hooked, MenuEntry, Served
from config.errors import SetupError
from config.settings import GatewaySettings
from gateway.health import Monitor
from runtime.mcp import CALLBACK

_PROBES = ("/healthz", "/readyz")
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}


@asynccontextmanager
async def serving(
    settings: GatewaySettings,
    token: str,
    monitor: Monitor,
    menu: Sequence[MenuEntry],
    hook: Handler,
    signed_in: Handler,
) -> AsyncIterator[str]:
    """Yields the address at which this machine reaches the server."""
    runner = web.AppRunner(
        _application(token, monitor, menu, hook, signed_in), access_log=None, shutdown_timeout=0.5
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
                "Stop what uses that port, or set `host` or `port` under [gateway] in roost.toml."
            ) from None
        host, port = runner.addresses[0][:2]
        host = _LOOPBACK.get(host, host)
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        await runner.cleanup()


def _application(
    token: str, monitor: Monitor, menu: Sequence[MenuEntry], hook: Handler, signed_in: Handler
) -> web.Application:
    expected = f"Bearer {token}".encode()
    hooks: dict[str, Handler] = {
        f"/channels/{link.replace(':', '/')}/events": channel.hook
        for link, channel in monitor.channels.items()
        if isinstance(channel, Hooked)
    }
    hooks["/hooks/{name}"] = hook
    open_routes = {*_PROBES, *hooks, CALLBACK}

    @web.middleware
    async def require_token(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        resource = request.match_info.route.resource
        is_open = resource and resource.canonical in open_routes
        if not is_open and not hmac.compare_digest(given, expected):
            raise web.HTTPUnauthorized(text="Send the gateway's token as a bearer token.\n")
        return await handler(request)

    async def probe(request: web.Request) -> web.Response:
        """A restart cures no outage, so only readiness fails on one."""
        parts = monitor.states()
        well = all(state == "connected" for state in parts.values())
        body = {"status": "ok" if well else "degraded", "parts": parts}
        return web.json_response(body, status=200 if well or request.path == "/healthz" else 503)

    async def status(request: web.Request) -> web.Response:
        return web.json_response(text=(await monitor.report()).model_dump_json())

    async def commands(request: web.Request) -> web.Response:
        return web.json_response([asdict(entry) for entry in menu])

    app = web.Application(middlewares=[require_token])
    app.add_routes(web.get(path, probe) for path in _PROBES)
    app.add_routes([web.get("/status", status), web.get("/commands", commands)])
    app.add_routes(web.post(path, hook) for path, hook in hooks.items())
    app.router.add_get(CALLBACK, signed_in, allow_head=False)
    for name, channel in monitor.channels.items():
        if isinstance(channel, Served):
            app.router.add_route("*", f"/channels/{name}", channel.handle)
    return app
