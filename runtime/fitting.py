"""Chooses the gentlest trim that lets a provider accept a conversation."""

from collections.abc import Iterator

from runtime.history import Turns, count_images, messages_of, size, trimmed, without_images
from runtime.messages import AssistantMessage, Reasoning, UserMessage
from runtime.models.base import Fault, Profile
from runtime.transcript import Snapshot, Trim

BYTES_PER_TOKEN = 3.5
_HEADROOM = 0.6  # a trim breaks the provider's cache, so go deep enough that the next is far off


def room_in(prompt: Snapshot, profile: Profile) -> float:
    """For messages, in bytes. In a small window they share what is left with the reply."""
    left = profile.context_window * BYTES_PER_TOKEN - prompt.size
    return max(left - profile.max_output * BYTES_PER_TOKEN, left / 2)


def trim_to_fit(turns: Turns, prompt: Snapshot, profile: Profile) -> Trim | None:
    """None when the conversation fits as it is, or cannot be made smaller."""
    room = room_in(prompt, profile)
    return _shrink(turns, room * _HEADROOM) if size(messages_of(turns)) > room > 0 else None


def trim_after(fault: Fault, turns: Turns) -> Trim | None:
    """What to change after a refusal. None when nothing would make the request different."""
    messages = messages_of(turns)
    if fault in ("too_long", "invalid") and (images := count_images(messages)):
        if 0 < count_images(turns[-1]) < images:
            return Trim(drop_old_images=True)
        if fault == "invalid" or not count_images(turns[-1]):
            return Trim(drop_images=True)
    if fault == "too_long":
        return _shrink(turns, size(messages) * _HEADROOM)
    if fault == "invalid":
        replies = [message for message in messages if isinstance(message, AssistantMessage)]
        if any(isinstance(part, Reasoning) for reply in replies for part in reply.parts):
            return Trim(drop_reasoning=True)
        if any(reply.calls for reply in replies):
            return Trim(flatten_tools=True)
    return None


def _shrink(turns: Turns, target: float) -> Trim | None:
    best, smallest = None, size(messages_of(turns))
    for trim in _ever_harsher(turns, target):
        if (after := size(messages_of(trimmed(turns, trim)))) < smallest:
            best, smallest = trim, after
        if after <= target:
            break
    return best


def _ever_harsher(turns: Turns, target: float) -> Iterator[Trim]:
    """Tool output goes first, then old turns, then old tool rounds, and the request itself last.

    A request that is too large even alone is cut at once: nothing else can make room for it.
    """
    request = [message for message in turns[-1] if isinstance(message, UserMessage)]
    text_cap = None
    if (bytes_asked := size(without_images(request))) > target:
        longest = max(len(message.text) for message in request)
        text_cap = max(int(longest * target / bytes_asked / 2), 200)
    for cap in (30_000, 8_000, 2_000):
        yield Trim(result_cap=cap, text_cap=text_cap, drop_old_images=cap < 30_000)
    earlier = len(turns) - 1
    for share in range(1, 9):
        yield Trim(
            result_cap=2_000,
            text_cap=text_cap,
            drop_turns=earlier * share // 8,
            drop_old_images=True,
        )
    rounds = sum(isinstance(message, AssistantMessage) for message in turns[-1])
    bare = Trim(result_cap=500, text_cap=text_cap, drop_turns=earlier)
    for drop in (0, rounds // 2, rounds * 3 // 4, max(rounds - 1, 0)):
        yield (bare := bare.model_copy(update={"drop_rounds": drop}))
    for divisor in (2, 4, 16, 64):
        harshest = {"text_cap": max(int(target / divisor), 200), "flatten_tools": True}
        yield bare.model_copy(update=harshest | {"drop_images": True})
