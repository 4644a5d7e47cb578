"""How much work one command line may cause. Variables, loops and the grammar can multiply it."""

_MAX_STEPS, _MAX_CHARACTERS = 20_000, 2_000_000


class TooComplex(Exception):
    pass


class Effort:
    def __init__(self) -> None:
        self._steps = self._characters = 0

    def step(self) -> None:
        self._steps += 1
        self.spend(0)

    def spend(self, characters: int) -> None:
        """Other work counts as the characters that could be handled meanwhile."""
        self._characters += characters
        if self._steps > _MAX_STEPS or self._characters > _MAX_CHARACTERS:
            raise TooComplex
