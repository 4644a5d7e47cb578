"""Channels and tools are found through entry points, Roost's own like anyone else's."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, TypeVar

from channels.base import Plugin
from config.errors import SetupError
from config.settings import ChannelSettings

if TYPE_CHECKING:
    from runtime.tools.base import Tool

T = TypeVar("T")


def channel_plugin(name: str) -> Plugin:
    return _load(entry_points(group="roost.channels")[name], Plugin)


def channel_settings() -> dict[str, Callable[[], type[ChannelSettings]]]:
    """Lazy, so that a channel that is not configured is never imported."""

    def settings_of(point: EntryPoint) -> type[ChannelSettings]:
        return _load(point, Plugin).settings

    return {p.name: partial(settings_of, p) for p in entry_points(group="roost.channels")}


def tools() -> list["Tool"]:
    """In a fixed order, which the prompt cache depends on."""
    from runtime.tools.base import Tool

    points = sorted(entry_points(group="roost.tools"), key=lambda point: point.name)
    return [_load(point, Tool) for point in points]


def _load(point: EntryPoint, kind: type[T]) -> T:
    fix = "Repair or uninstall the package that provides it."
    try:
        loaded = point.load()
    except (ImportError, AttributeError) as error:
        raise SetupError(f"The plug-in {point.value} does not load: {error}. {fix}") from None
    if not isinstance(loaded, kind):
        raise SetupError(f"The plug-in {point.value} is not a {kind.__name__}. {fix}")
    return loaded
