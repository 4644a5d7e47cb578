"""The kinds of value that settings are made of, read the way people write them."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator

from config.clock import DAY, HOUR, MINUTE

T = TypeVar("T")
_UNITS = {"ms": 0.001, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*")


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _duration(value: object) -> float:
    text = str(_lower(value))
    if not text or _SPAN.sub("", text):
        raise ValueError('write a duration with its unit, like "90s", "30m" or "2h"')
    seconds = sum(float(count) * _UNITS[unit] for count, unit in _SPAN.findall(text))
    if not 0 < seconds <= 3650 * DAY:
        raise ValueError("a duration must be above zero and at most ten years")
    return seconds


def _time_of_day(value: object) -> time:
    if isinstance(value, time):
        return value
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(value).strip())
    if not match:
        raise ValueError('write a time of day like "04:00"')
    return time(int(match[1]), int(match[2]))


def _off(value: object) -> object:
    return None if value is False or _lower(value) in ("off", "false") else value


def _id(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | str) or not str(value).strip():
        raise ValueError("an id is a whole number or a string")
    return str(value).strip()


def _agent_id(value: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", value):
        raise ValueError("use up to 64 of a-z, 0-9, - and _, starting with a letter or digit")
    return value


def _account_ref(value: str) -> str:
    if not re.fullmatch(r"[^:\s]+:\S+", value):
        raise ValueError('write an account as channel:id, like "telegram:1001"')
    return value


def _url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write a full address, starting with http:// or https://")
    return value.strip().rstrip("/")


def local_zone() -> ZoneInfo:
    import tzlocal

    try:
        return tzlocal.get_localzone()
    except (KeyError, ValueError):  # TZ holds something that is not a zone's name
        return ZoneInfo("UTC")


Choice = Annotated[T, BeforeValidator(_lower)]
OffOr = Annotated[T | None, BeforeValidator(_off)]
Duration = Annotated[float, BeforeValidator(_duration)]  # in seconds
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
Id = Annotated[str, BeforeValidator(_id)]
AgentId = Annotated[str, BeforeValidator(_lower), AfterValidator(_agent_id)]
AccountRef = Annotated[str, BeforeValidator(_lower), AfterValidator(_account_ref)]
Url = Annotated[str, AfterValidator(_url)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]
Zone = ZoneInfo
