"""Channels and tools are found through entry points, Roost's own like anyone else's."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import TYPE_CHECKING, TypeVar

from channels.base import Plugin
from config.errors import SetupError
from config.settings import ChannelSettings

if TYPE_CHECKING:
    from runtime.tools.base import Tool

T = TypeVar("T")


def channel_plugin(name: str) -> Plugin:
    return _load(_points("roost.channels")[name], Plugin)


def channel_settings() -> dict[str, Callable[[], type[ChannelSettings]]]:
    """Lazy, so that a channel that is not configured is never imported."""

    def settings_of(point: EntryPoint) -> type[ChannelSettings]:
        return _load(point, Plugin).settings

    return {p.name: partial(settings_of, p) for p in _points("roost.channels")}


def tools() -> list["Tool"]:
    """In a fixed order, which the prompt cache depends on."""
    from runtime.tools.base import Tool

    points = sorted(_points("roost.tools"), key=lambda point: point.name)
    return [_load(point, Tool) for point in points]


def _points(group: str) -> EntryPoints:
    return _installed(tuple(sys.path)).get(group, EntryPoints())


@cache
def _installed(_search_path: tuple[str, ...]) -> dict[str, EntryPoints]:
    """It takes a look into every installed package."""
    found = entry_points()
    return {
        group: found.select(group=group) for group in found.groups if group.startswith("roost.")
    }


def _load(point: EntryPoint, kind: type[T]) -> T:
    fix = "Repair or uninstall the package that provides it."
    try:
        loaded = point.load()
    except (ImportError, AttributeError) as error:
        raise SetupError(f"The plug-in {point.value} does not load: {error}. {fix}") from None
    if not isinstance(loaded, kind):
        raise SetupError(f"The plug-in {point.value} is not a {kind.__name__}. {fix}")
    return loaded
