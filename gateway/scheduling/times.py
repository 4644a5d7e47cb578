"""When things are due."""

import math
import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from itertools import count, pairwise
from typing import Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from config.clock import DAY, HOUR, MINUTE
from config.frozen import Frozen
from config.values import seconds_in

_FARTHEST = 3_653 * DAY  # ten years, with their leap days
_MAX_CRON = 200
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Schedule(Frozen):
    """Has one of `at`, `every` and `cron`."""

    zone: str
    at: float | None = None
    every: float | None = None
    since: float = 0  # where `every` counts from
    hours: tuple[time, time] | None = None  # or it counts from the start of these, each day
    cron: str | None = None

    @classmethod
    def read(cls, zone: ZoneInfo, now: float, *, at: str, every: str, cron: str) -> Self:
        """From a person's words. A `ValueError` says what to write instead."""
        if sum(map(bool, (at, every, cron))) != 1:
            raise ValueError("give one of `at`, `every` and `cron`")
        if every:
            return cls(zone=zone.key, every=seconds_in(every), since=now)
        if at:
            return cls(zone=zone.key, at=_moment(at.strip(), zone, now))
        fields = " ".join(cron.split())
        schedule = cls(zone=zone.key, cron=_ALIASES.get(fields.lower(), fields))
        try:
            if len(cron) > _MAX_CRON:
                raise CronSimError("Too long")
            if schedule.after(now):
                return schedule
        except (CronSimError, ValueError) as error:
            advice = 'minute, hour, day, month and weekday, like "0 9 * * 1-5"'
            raise ValueError(f"{str(error).lower()} in `cron`, which has {advice}") from None
        raise ValueError("that `cron` is never due")

    def after(self, moment: float) -> float | None:
        if self.cron:
            # In an hour that the clocks repeat, a time of its first pass can come up again.
            times = (each.timestamp() for each in CronSim(self.cron, self._local(moment)))
            return next((each for each in times if each > moment), None)
        if self.every and self.hours:
            return self._next_within_hours(moment, self.every)
        if self.every:
            return _step_past(moment, self.since, self.every)
        return self.at if self.at and self.at > moment else None

    def is_active(self, moment: float) -> bool:
        if not self.hours:
            return True
        (start, end), now = self.hours, self._local(moment).time()
        return start <= now < end if start < end else not end <= now < start

    def shortest_gap(self, now: float) -> float:
        """Within any one day, and over the nights between the next few days that have runs."""
        if not self.cron:
            return self.every or math.inf
        fields = CronSim(self.cron, self._local(now))
        gap, spread = math.inf, 0  # from the first to the last run in a minute, then in an hour
        for values, unit in (fields.seconds, 1), (fields.minutes, MINUTE), (fields.hours, HOUR):
            gap = min([gap, *((b - a) * unit - spread for a, b in pairwise(sorted(values)))])
            spread += (max(values) - min(values)) * unit
        latest = time(max(fields.hours), max(fields.minutes), max(fields.seconds))
        due = self.after(now)
        for _ in range(12):
            if not due:
                break
            last = datetime.combine(self._local(due), latest, ZoneInfo(self.zone)).timestamp()
            if due := self.after(last):
                gap = min(gap, due - last)
        return gap

    def shown(self, moment: float) -> str:
        local = self._local(moment)
        return f"{local:%a %Y-%m-%d %H:%M:%S}".removesuffix(":00")

    def __str__(self) -> str:
        if not self.every:
            return f"cron {self.cron}" if self.cron else "once"
        hours = f" from {self.hours[0]:%H:%M} to {self.hours[1]:%H:%M}" if self.hours else ""
        return f"every {span(self.every)}{hours}"

    def _next_within_hours(self, moment: float, every: float) -> float:
        assert self.hours
        (start, end), zone = self.hours, ZoneInfo(self.zone)
        days = (self._local(moment).date() + timedelta(ahead) for ahead in count(-1))
        for day in (day for day in days if day.toordinal() % max(round(every / DAY), 1) == 0):
            opens = datetime.combine(day, start, zone).timestamp()
            closes = datetime.combine(day + timedelta(end <= start), end, zone).timestamp()
            due = opens if opens > moment else _step_past(moment, opens, every)
            if due < closes and (every < DAY or due == opens):
                break
        return due

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.zone))


def span(seconds: float) -> str:
    """As it would be typed."""
    units = {"d": DAY, "h": HOUR, "m": MINUTE}
    unit = next((unit for unit, size in units.items() if seconds % size == 0), "s")
    return f"{seconds / units.get(unit, 1):.10g}{unit}"


def _step_past(moment: float, since: float, every: float) -> float:
    steps = max(math.floor((moment - since) / every), 0)
    return next(due for n in count(steps or 1) if (due := since + n * every) > moment)


def _moment(text: str, zone: ZoneInfo, now: float) -> float:
    with suppress(ValueError):
        return now + seconds_in(text.lower().removeprefix("in "))
    if match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text):
        return Schedule(zone=zone.key, cron=f"{match[2]} {match[1]} * * *").after(now) or now
    try:
        written = datetime.fromisoformat(text.upper())
        moment = written.replace(tzinfo=written.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise ValueError('write `at` like "2030-05-01 09:00", "17:30" or "20m"') from None
    if not now < moment <= now + _FARTHEST:
        local = datetime.fromtimestamp(now, zone)
        fault = "has passed" if moment <= now else "is over ten years away"
        raise ValueError(f"that time {fault}: it is {local:%Y-%m-%d %H:%M} in {zone.key}")
    return moment
