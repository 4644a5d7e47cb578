"""Separates an answer from the `<think>…</think>` that some models write before it."""

_CLOSING = {"<think>": "</think>", "<thinking>": "</thinking>"}


class ThinkFilter:
    """Only blocks that open the text are reasoning: further on, a tag is being talked about.

    However the text is cut into chunks, `thought` and the answer together are exactly the text.
    """

    def __init__(self) -> None:
        self._thought: list[str] = []
        self._held = ""  # may yet turn out to be part of a tag
        self._closing: str | None = None
        self._answering = False

    @property
    def thought(self) -> str:
        """The reasoning with its tags and the space around them."""
        return "".join(self._thought)

    def feed(self, chunk: str) -> str:
        """Return as much of the answer as is certain."""
        if self._answering:
            return chunk
        self._held += chunk
        while True:
            if self._closing:
                at = self._held.find(self._closing)
                if at < 0:
                    self._hide(len(self._held) - len(self._closing))
                    return ""
                self._hide(at + len(self._closing))
                self._closing = None
            start = self._held.lstrip()
            if opening := next((tag for tag in _CLOSING if start.startswith(tag)), None):
                self._closing = _CLOSING[opening]
            elif any(tag.startswith(start) for tag in _CLOSING):
                return ""
            else:
                return self.finish()

    def finish(self) -> str:
        """Return what was held back. A block that never closed is all reasoning."""
        if self._closing:
            self._hide(len(self._held))
        elif self._thought:
            self._hide(len(self._held) - len(self._held.lstrip()))
        answer, self._held, self._answering = self._held, "", True
        return answer

    def _hide(self, count: int) -> None:
        if count > 0:
            self._thought.append(self._held[:count])
            self._held = self._held[count:]
