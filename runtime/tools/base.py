"""A tool is one typed function. Its signature and docstring become what the model is shown."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from config.rights import Rights
from runtime.messages import Json, ToolSpec

if TYPE_CHECKING:
    from runtime.turn import Turn

# What happens when a crash cuts a call off: "read" and "repeatable" run again, "unsafe" does not.
Effect = Literal["read", "repeatable", "unsafe"]


class ToolError(Exception):
    """Goes back to the model, so say what it can do differently."""


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    effect: Effect
    rights: Rights

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def spec(self) -> ToolSpec:
        import docstring_parser

        doc = docstring_parser.parse(self.function.__doc__ or "", docstring_parser.Style.GOOGLE)
        schema = _lean(self._arguments.model_json_schema())
        for parameter in doc.params:
            schema["properties"][parameter.arg_name]["description"] = _joined(parameter.description)
        return ToolSpec(name=self.name, description=_joined(doc.description), parameters=schema)

    async def __call__(self, turn: "Turn", arguments: Json) -> str:
        try:
            checked = dict(self._arguments.model_validate(arguments))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Bad arguments. {'; '.join(faults)}") from None
        if inspect.iscoroutinefunction(self.function):
            return str(await self.function(turn, **checked))
        return str(await asyncio.to_thread(self.function, turn, **checked))

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


def tool(
    *, effect: Effect, rights: Rights = Rights.TRUSTED
) -> Callable[[Callable[..., Any]], Tool]:
    """The function takes the `Turn` first. One that is not async runs in a thread."""
    return lambda function: Tool(function, effect, rights)


def _joined(text: str | None) -> str:
    return " ".join((text or "").split())


def _lean(schema: Json) -> Json:
    """Drop what costs tokens on every turn and tells the model nothing."""
    lean = {key: value for key, value in schema.items() if key != "title"}
    if lean.get("additionalProperties") is False:
        del lean["additionalProperties"]
    for key in {"properties", "$defs"} & lean.keys():
        lean[key] = {name: _lean(inner) for name, inner in lean[key].items()}
    if "default" in lean and lean["default"] is None:
        del lean["default"]
        choices = [choice for choice in lean.pop("anyOf", []) if choice != {"type": "null"}]
        lean |= choices[0] if len(choices) == 1 else {"anyOf": choices} if choices else {}
    return lean
