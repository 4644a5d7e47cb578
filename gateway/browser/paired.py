"""The driver for an owner's own browser, whose extension is a node."""

import json

from gateway.nodes import Node, Nodes
from runtime.browser.driver import DialogOpen, Event, Refused, Tab
from runtime.messages import Json
from runtime.tools.base import ToolError

_WITHIN = 60


class PairedBrowser:
    def __init__(self, nodes: Nodes, node: Node) -> None:
        self._nodes, self._node, self.id = nodes, node, node.id

    @classmethod
    async def among(cls, nodes: Nodes) -> "PairedBrowser":
        paired = [node for node in await nodes.all() if "browser.send" in node.commands]
        if not paired:
            raise ToolError("No extension is paired. `roost browser` tells an owner how to.")
        return cls(nodes, max(paired, key=lambda node: node.online))

    async def tabs(self) -> list[Tab]:
        return [Tab.model_validate(tab) for tab in (await self._invoke("tabs"))["tabs"]]

    async def open(self) -> str:
        return str((await self._invoke("open"))["tab"])

    async def close(self, tab: str) -> None:
        await self._invoke("close", tab=tab)

    async def send(self, tab: str, method: str, parameters: Json) -> Json:
        answer = await self._invoke("send", tab=tab, method=method, parameters=parameters)
        if "dialog" in answer:
            raise DialogOpen(answer["dialog"])
        if "refused" in answer:
            raise Refused(answer["refused"])
        return dict(answer["result"])

    async def events(self) -> list[Event]:
        return [
            Event(
                f"{json.dumps(url)} went to the owner's Downloads folder. For a copy, use download."
            )
            for url in (await self._invoke("downloads"))["urls"]
        ]

    async def _invoke(self, command: str, **arguments: object) -> Json:
        return await self._nodes.invoke(self._node, f"browser.{command}", arguments, within=_WITHIN)
