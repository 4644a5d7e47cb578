"""Markdown as HTML. Every tag in the result is made here; all that was written is escaped."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from markdown_it.token import Token

from channels.markdown.parser import parse

_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_BARE_LINK = re.compile(r"(https?://[^\s<>\"]*[^\s<>\".,;:!?)\]'])")
_TAGS = {"p", "ul", "ol", "li", "blockquote", "strong", "em", "s"}
_MAX_HIGHLIGHTED = 20_000  # characters
_MAX_LINE = 500  # some lexers take for ever over a long line


def html(markdown: str) -> str:
    return "".join(_written(parse(markdown)))


def _written(tokens: Sequence[Token]) -> Iterator[str]:
    links: list[str] = []  # how to close each one that is open
    for token in tokens:
        match token.type:
            case "inline":
                yield from _written(token.children or ())
            case "fence" | "code_block":
                yield f'<pre tabindex="0"><code>{_code(token.content, token.info)}</code></pre>'
            case "code_inline":
                yield f"<code>{escape(token.content)}</code>"
            case "softbreak" | "hardbreak":
                yield "<br>"
            case "hr":
                yield "<hr>"
            case "table":
                yield _table(token.children or ())
            case "html_block":
                yield f'<p class="plain">{escape(token.content)}</p>'
            case "link_open":
                opening = _link(str(token.attrs["href"]))
                links.append("</a>" * bool(opening))
                yield opening
            case "link_close":
                yield links.pop()
            case "image":  # to load it would tell its server what has been said
                opening = "" if links else _link(str(token.attrs["src"]))
                yield f"{opening}{escape(token.content or 'image')}{'</a>' * bool(opening)}"
            case "heading_open" | "heading_close":  # below the page's own
                yield f"<{'/' * (token.nesting < 0)}h{min(int(token.tag[1]) + 2, 6)}>"
            case "ordered_list_open":
                yield f'<ol start="{int(token.attrs.get("start", 1))}">'
            case _ if token.tag in _TAGS:
                yield "" if token.hidden else f"<{'/' * (token.nesting < 0)}{token.tag}>"
            case _:
                yield escape(token.content) if links else _with_links(token.content)


def _link(url: str) -> str:
    is_safe = _SAFE_LINK.match(url)
    return f'<a href="{escape(url)}" target="_blank" rel="noreferrer">' if is_safe else ""


def _with_links(text: str) -> str:
    parts = enumerate(_BARE_LINK.split(text))
    return "".join(f"{_link(p)}{escape(p)}</a>" if n % 2 else escape(p) for n, p in parts)


def _table(rows: Sequence[Token]) -> str:
    def row(token: Token, tag: str) -> str:
        cells = (f"<{tag}>{''.join(_written([cell]))}</{tag}>" for cell in token.children or ())
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row(each, "td" if number else "th") for number, each in enumerate(rows))
    return f'<div class="scrolls" tabindex="0"><table>{body}</table></div>'


def _code(code: str, info: str) -> str:
    language, code = "".join(info.split()[:1]).lower(), code.rstrip("\n")
    is_small = len(code) <= _MAX_HIGHLIGHTED and max(map(len, code.split("\n"))) <= _MAX_LINE
    if not (is_small and language):
        return escape(code)
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return escape(code)
    return str(highlight(code, lexer, HtmlFormatter(nowrap=True))).rstrip("\n")
