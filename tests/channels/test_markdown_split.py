import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.base import Capabilities
from channels.markdown import render
from tests.fakes.telegram_rules import checked_text, units

URL = "https://example.com/a"
FAMILY = "👩\u200d👩\u200d👧"
FRAGMENTS = [
    *("word", "x" * 30, " ", ". ", "\n", "\n\n", "    ", "😀", FAMILY, "e\u0301", "日本。"),
    *("**", "*", "~~", "`", "\n```py\n", "\n```\n", "\n> ", "\n- ", "\n  1. ", "\n# ", "<b>"),
    *("[", "![", f"]({URL})", "](/x)", f"<{URL}>", "\na|b\n-|-\n", "|", "**b** ", "`c` "),
]
documents = st.lists(st.sampled_from(FRAGMENTS), min_size=8, max_size=60).map("".join)


def texts(markdown, max_text):
    return [piece.text for piece in render(markdown, Capabilities(max_text))]


def styled_characters(pieces):
    return [
        (char, {(s.style, s.detail) for s in piece.spans if s.start <= at < s.end})
        for piece in pieces
        for at, char in enumerate(piece.text)
        if not char.isspace()
    ]


def as_entity(text, span):
    kind = {"strike": "strikethrough", "link": "text_link", "quote": "blockquote"}
    return {
        "type": kind.get(span.style, span.style),
        "offset": units(text[: span.start]),
        "length": units(text[span.start : span.end]),
        "url": span.detail,
    }


@settings(max_examples=300)
@given(documents, st.integers(10, 120), st.integers(5, 12))
def test_every_piece_is_valid_and_each_character_keeps_its_styles(source, max_text, max_spans):
    pieces = render(source, Capabilities(max_text, max_spans))

    assert styled_characters(pieces) == styled_characters(render(source, Capabilities(9999, 999)))
    for piece in pieces:
        assert units(piece.text) <= max_text
        assert len(piece.spans) <= max_spans
        assert all(0 <= span.start < span.end <= len(piece.text) for span in piece.spans)
        entities = [as_entity(piece.text, span) for span in piece.spans]
        assert checked_text(piece.text, entities) == (piece.text, entities)
        assert not piece.text.startswith(("\u200d", "\u0301"))
        assert not piece.text.endswith("\u200d")


@given(documents, st.integers(10, 120))
def test_markdown_channels_get_the_source_in_pieces_that_fit(source, max_text):
    pieces = render(source, Capabilities(max_text, formatting="markdown"))

    assert all(units(p.text) <= max_text and p.text.strip() and not p.spans for p in pieces)
    assert "".join("".join(piece.text for piece in pieces).split()) == "".join(source.split())


def test_markdown_that_fits_is_passed_on_exactly():
    source = "    code\n\n**a**  \n"
    assert [p.text for p in render(source, Capabilities(99, formatting="markdown"))] == [source]


@pytest.mark.parametrize(
    ("source", "first"),
    [
        ("aaaa aaaa aaa\n\nb\nc. d eeeeeeeeee", "aaaa aaaa aaa"),
        ("aaaa aaaa aaa b\nc. d eeeeeeeeee", "aaaa aaaa aaa b"),
        ("aaaa aaaa aaa b c. d eeeeeeeeee", "aaaa aaaa aaa b c."),
        ("aaaa aaaa aaa b c d eeeeeeeeee", "aaaa aaaa aaa b c d"),
        ("a" * 30, "a" * 24),
    ],
)
def test_cuts_prefer_blocks_then_lines_then_sentences_then_words(source, first):
    assert texts(source, 24)[0] == first


@pytest.mark.parametrize("grapheme", ["😀", FAMILY, "🇩🇪", "👍🏽", "e\u0301", "1\ufe0f\u20e3"])
@pytest.mark.parametrize("max_text", [9, 10, 11])
def test_a_grapheme_is_never_cut(grapheme, max_text):
    pieces = texts(grapheme * 20, max_text)

    assert "".join(pieces) == grapheme * 20
    assert not any(piece.replace(grapheme, "") for piece in pieces)


def test_a_grapheme_longer_than_a_message_is_cut_rather_than_lost():
    assert "".join(texts("a" + "\u0301" * 50, 10)) == "a" + "\u0301" * 50


def test_a_long_code_block_continues_with_its_language_and_indentation():
    code = "def f():\n" + "\n".join(f"    print({n:>17})" for n in range(207))
    pieces = render(f"```python\n{code}\n```", Capabilities(4096))

    assert len(pieces) == 2
    assert "\n".join(piece.text for piece in pieces) == code
    for piece in pieces:
        (span,) = piece.spans
        assert (span.style, span.detail) == ("pre", "python")
        assert (span.start, span.end) == (0, len(piece.text))


def test_a_code_block_that_fits_in_one_message_is_not_cut():
    code = "a = 1\n\nb = 2\n\nc = 3"
    assert texts(f"Try this:\n```\n{code}\n```", 24) == ["Try this:", code]


def test_bold_text_and_a_link_continue_across_a_cut():
    pieces = render(f"**[one two three four]({URL})**", Capabilities(12))

    assert [piece.text for piece in pieces] == ["one two", "three four"]
    for piece in pieces:
        assert [(s.style, s.detail, s.start, s.end) for s in piece.spans] == [
            ("bold", "", 0, len(piece.text)),
            ("link", URL, 0, len(piece.text)),
        ]


def test_too_many_spans_start_another_message():
    assert [len(p.spans) for p in render("**a** " * 250, Capabilities(4096))] == [100, 100, 50]
