import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.models.think import ThinkFilter

_BITS = [
    "<think>",
    "</think>",
    "<thinking>",
    "</thinking>",
    "<",
    "</",
    "think",
    ">",
    " ",
    "\n",
    "a",
]
_LEADING = re.compile(r"(\s*<(think|thinking)>.*?(</\2>|\Z)\s*)*", re.DOTALL)


def separated(chunks):
    think = ThinkFilter()
    answer = "".join(map(think.feed, chunks)) + think.finish()
    return think.thought, answer


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>plan</think>Hello", "Hello"),
        ("\n<think>a</think>\n<thinking>b</thinking>\n\nHello", "Hello"),
        ("<think>never closed", ""),
        ("<think>a</think>Use <think> like so", "Use <think> like so"),
        ("```\n<think>\n```\nDone", "```\n<think>\n```\nDone"),
        ("  <thinker>", "  <thinker>"),
    ],
)
def test_only_leading_blocks_are_reasoning(text, answer):
    assert separated([text])[1] == separated(text)[1] == answer


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_BITS)).map("".join), st.lists(st.integers(0, 60)))
def test_however_the_text_is_cut_it_is_split_at_the_same_place(text, cuts):
    cuts = sorted(cuts)
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    end = _LEADING.match(text).end()
    assert separated(chunks) == (text[:end], text[end:])
