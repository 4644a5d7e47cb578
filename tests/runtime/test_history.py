"""Whatever state a transcript is in, and however it is trimmed, the request is well formed."""

from hypothesis import given
from hypothesis import strategies as st

from runtime import fitting, history
from runtime.messages import AssistantMessage, Reasoning, Text, ToolCall, ToolResult, UserMessage
from runtime.transcript import Input, Trim, TurnEnd, TurnStart, Withdrawn, parse

TEXTS = st.sampled_from(["", " \n", "hello", "ü🙂\u2028" * 900])
TRIMS = st.builds(
    Trim,
    drop_turns=st.integers(0, 3),
    drop_rounds=st.integers(0, 3),
    result_cap=st.sampled_from([None, 200]),
    text_cap=st.sampled_from([None, 200]),
    drop_reasoning=st.booleans(),
    flatten_tools=st.booleans(),
)


@st.composite
def transcripts(draw):
    """Written as the loop would, with any line possibly lost."""
    entries = []
    for turn in range(draw(st.integers(1, 4))):
        entries += [TurnStart(turn=str(turn), at=0)]
        entries += [Input(item=f"{turn}{n}", heading="[now]", text=draw(TEXTS)) for n in "ab"]
        for step in range(draw(st.integers(0, 3))):
            ids = [f"{turn}-{step}-{n}" for n in range(draw(st.integers(0, 3)))]
            calls = [ToolCall(id=each, name="read", arguments={"path": None}) for each in ids]
            parts = (Reasoning(block={"x": 1}), Text(text=draw(TEXTS)), *calls)
            entries.append(AssistantMessage(parts=parts))
            entries += [ToolResult(call=i, text=draw(TEXTS)) for i in draw(st.permutations(ids))]
            entries += draw(st.lists(TRIMS | st.just(Withdrawn(items=(f"{turn}b",))), max_size=1))
        entries.append(TurnEnd(reason=draw(st.sampled_from(["done", "stopped", "rejected"]))))
    kept = [entry for entry in entries if draw(st.integers(0, 9))]
    return [*kept, TurnStart(turn="last", at=0), Input(item="z", heading="[now]", text="request")]


def check_well_formed(messages):
    assert isinstance(messages[0], UserMessage) and "request" in messages[-1].text
    owed = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.call == owed.pop(0)
            continue
        assert not owed
        owed = [call.id for call in getattr(message, "calls", [])]
        assert message.text.strip() or owed


@given(transcripts(), st.sampled_from(["too_long", "invalid"]))
def test_any_transcript_gives_a_well_formed_request_and_so_does_each_remedy(entries, fault):
    assert parse(entry.model_dump_json(exclude_none=True) for entry in entries) == entries
    turns = history.turns_of(entries)
    for _ in range(5):
        messages = history.messages_of(turns)
        check_well_formed(messages)
        check_well_formed(flat := history.flattened(messages))
        assert not any(isinstance(message, ToolResult) for message in flat)
        if not (trim := fitting.trim_after(fault, turns)):
            break
        entries = [*entries, trim]
        turns = history.trimmed(turns, trim)
        assert history.messages_of(turns) != messages
        assert history.turns_of(entries) == turns  # a restart sees what was sent


def test_a_trim_copies_only_what_it_changes_and_lengthens_nothing():
    short = [UserMessage(text="hi"), AssistantMessage(parts=(Text(text="ho"),))]
    trim = Trim(text_cap=3, drop_reasoning=True)
    ((*same, cut),) = history.trimmed([[*short, UserMessage(text="x" * 200)]], trim)
    assert all(a is b for a, b in zip(same, short, strict=True)) and len(cut.text) < 200
