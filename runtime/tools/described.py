"""A tool whose name and schema are given, not read from its function."""

from dataclasses import dataclass
from functools import cached_property

from runtime.messages import Json, ToolSpec
from runtime.tools.base import Tool


@dataclass(frozen=True, kw_only=True)
class Described(Tool):
    """Its function and its check get all that the model wrote, unchecked, as `arguments`."""

    given: ToolSpec

    @property
    def name(self) -> str:
        return self.given.name

    @cached_property
    def spec(self) -> ToolSpec:
        return self.given

    def parse(self, arguments: Json) -> Json:
        return {"arguments": arguments}
