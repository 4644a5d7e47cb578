"""How far a person is trusted."""

from enum import StrEnum


class Rights(StrEnum):
    GUEST = "guest"
    TRUSTED = "trusted"
    OWNER = "owner"

    def covers(self, other: "Rights") -> bool:
        """Whether these rights allow all that `other` allows."""
        order = list(Rights)
        return order.index(self) >= order.index(other)

    def narrowed_to(self, other: "Rights") -> "Rights":
        return other if self.covers(other) else self
