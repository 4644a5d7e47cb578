"""Those tools on loopback, over Streamable HTTP and SSE, with an authorization server."""

import asyncio
import base64
import hashlib
import json
import secrets
import sys
from contextlib import suppress

from aiohttp import web
from yarl import URL

from tests.fakes import mcp_tools

STDIO = {"command": sys.executable, "args": ["-I", "-S", mcp_tools.__file__]}


class FakeMcp(mcp_tools.Tools):
    def __init__(self):
        super().__init__()
        self.sessions, self.headers = set(), {}
        self.forgotten = 404  # its status for an unknown session
        self.tokens = None  # a set makes it want one
        self.grants = []
        self.refusal = None  # a status for every call
        self.packs = False  # its answers, as compressed JSON
        self._codes, self._streams, self._tasks = {}, {}, []

    async def __aenter__(self):
        app = web.Application()
        app.add_routes(
            [
                web.post("/mcp", self._post),
                web.get("/events", self._events),
                web.post("/messages", self._message),
                web.get("/.well-known/oauth-protected-resource/mcp", self._resource),
                web.get("/.well-known/oauth-authorization-server", self._metadata),
                web.post("/register", self._register),
                web.get("/authorize", self._authorize),
                web.post("/token", self._token),
            ]
        )
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/mcp"
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await self._runner.cleanup()

    async def _post(self, request):
        self.headers, message = request.headers, await request.json()
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens is not None and bearer not in self.tokens:
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        session = request.headers.get("Mcp-Session-Id")
        if message.get("method") == "initialize":
            self.sessions.add(session := secrets.token_hex(4))
        if session not in self.sessions:
            return web.Response(status=self.forgotten if session else 400)
        if not ("id" in message and "method" in message):
            await self.handle(message, None)
            return web.Response(status=202)
        if self.refusal and message["method"] == "tools/call":
            return web.Response(status=self.refusal)
        if self.packs:
            await self.handle(message, (answers := asyncio.Queue()).put)
            answer = {"jsonrpc": "2.0"} | answers.get_nowait()
            response = web.json_response(answer, headers={"Mcp-Session-Id": session})
            response.enable_compression(web.ContentCoding.gzip)
            return response
        stream, send = await _stream(request, {"Mcp-Session-Id": session})
        await self.handle(message, send)
        return stream

    async def _events(self, request):
        self.headers, session = request.headers, secrets.token_hex(4)
        stream, self._streams[session] = await _stream(request, {})
        await stream.write(f"event: endpoint\ndata: /messages?s={session}\n\n".encode())
        await asyncio.Future()

    async def _message(self, request):
        self.headers = request.headers
        handling = self.handle(await request.json(), self._streams[request.query["s"]])
        self._tasks.append(asyncio.create_task(handling))
        return web.Response(status=202)

    async def _resource(self, _):
        return web.json_response({"resource": self.url, "authorization_servers": [self.root]})

    async def _metadata(self, _):
        return web.json_response(
            {
                "issuer": self.root,
                "authorization_endpoint": f"{self.root}/authorize",
                "token_endpoint": f"{self.root}/token",
                "registration_endpoint": f"{self.root}/register",
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
        )

    async def _register(self, request):
        return web.json_response(await request.json() | {"client_id": "roost"}, status=201)

    async def _authorize(self, request):
        self._codes[code := secrets.token_hex(4)] = request.query["code_challenge"]
        back = URL(request.query["redirect_uri"])
        raise web.HTTPFound(back.with_query(code=code, state=request.query["state"]))

    async def _token(self, request):
        form = await request.post()
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            is_valid = self._codes.pop(form["code"], None) == proof
        else:
            is_valid = form["refresh_token"] == "again"
        if not is_valid:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.grants.append(form["grant_type"])
        self.tokens.add(token := secrets.token_hex(8))
        return web.json_response(
            {"access_token": token, "token_type": "Bearer", "refresh_token": "again"}
        )


async def _stream(request, headers):
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"} | headers)
    await stream.prepare(request)

    async def send(message):
        with suppress(ConnectionError):
            await stream.write(f"data: {json.dumps({'jsonrpc': '2.0'} | message)}\n\n".encode())

    return stream, send
