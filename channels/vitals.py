"""A channel's health. Only changes are logged, so that a long outage takes two lines."""

import logging

from channels.base import Health
from config.clock import Clock

log = logging.getLogger(__name__)


class Vitals:
    def __init__(self, platform: str, clock: Clock) -> None:
        self.health = Health(state="starting")
        self._platform = platform
        self._clock = clock
        self._logged = ""

    def contact(self, bot_name: str, warning: str = "", *, is_proof: bool = True) -> None:
        """Without `is_proof`, the log does not yet call an earlier trouble over."""
        now = self._clock.now()
        self.health = Health(state="connected", detail=warning, last_contact=now, bot_name=bot_name)
        if is_proof:
            self.log(warning)

    def trouble(self, detail: str, *, failed: bool = False) -> None:
        state = "failed" if failed else "stalled"
        self.health = self.health.model_copy(update={"state": state, "detail": detail})
        self.log(detail)

    def log(self, trouble: str) -> None:
        if trouble and trouble != self._logged:
            log.warning("%s: %s", self._platform, trouble)
        elif self._logged and not trouble:
            log.info("%s: receiving normally again", self._platform)
        self._logged = trouble
