"""A device that speaks the node protocol by hand."""

import asyncio

from aiohttp import WSMsgType

from tests.fakes.clock import until


class Device:
    def __init__(self, session, url):
        self.session, self.url, self.token = session, url, None
        self.farewell = None  # the code and reason with which the gateway closed the socket

    async def connect(self, commands=("system.notify",), name="Tablet", **more):
        self.socket, self.frames = await self.session.ws_connect(f"{self.url}/nodes/connect"), []
        self._reading = asyncio.create_task(self._read(self.socket, self.frames))
        hello = {"protocol": 1, "name": name, "commands": commands, "token": self.token}
        await self.send("hello", **hello | more)
        first = await until(lambda: self.frames and self.frames.pop(0))
        self.token = first.get("token", self.token)
        return first

    async def send(self, type, **fields):
        await self.socket.send_json({"type": type} | fields)

    async def gets(self, type):
        frame = await until(lambda: next((f for f in self.frames if f["type"] == type), None))
        self.frames.remove(frame)
        return frame

    async def answers(self, **value):
        call = await self.gets("invoke")
        await self.send("result", id=call["id"], value=value)
        return call

    async def _read(self, socket, frames):
        while (message := await socket.receive()).type is WSMsgType.TEXT:
            frames.append(message.json())
        if message.type is WSMsgType.CLOSE:
            self.farewell = message.data, message.extra
