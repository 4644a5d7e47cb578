"""CommonMark with tables and strikethrough, adjusted where markdown-it drops words or crawls."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote, paragraph, table
from markdown_it.token import Token

MAX_DEPTH = 20  # a quote takes one level and a list two; deeper markers are shown as typed
MAX_LAZY_LINES = 16  # lines that continue a quote without a ">"; further ones follow it
MAX_MARKS = 20_000  # each costs about as much as a line of prose
_CELL_EDGE = re.compile(r"(?<!\\)\|")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # the layout decides what becomes a link, and shows other targets as text


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take the block as a paragraph before `maxNesting` is reached, which would discard it."""
    return state.level >= MAX_DEPTH and paragraph(state, start, end, silent)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Bound the stock rule's look-ahead, which is quadratic when quotes and prose alternate."""
    opens = blockquote(state, start, end, True)
    if silent or not opens:
        return opens
    stop, lazy = start, 0
    while stop < end and not state.isEmpty(stop):
        first = state.src[state.bMarks[stop] + state.tShift[stop]]
        lazy += first != ">" or state.sCount[stop] < state.blkIndent
        if lazy > MAX_LAZY_LINES:
            break
        stop += 1
    last, state.lineMax = state.lineMax, stop
    blockquote(state, start, stop, False)
    state.lineMax = last
    return True


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read a table as one token whose children are rows of just the cells that were written.

    The stock rule discards the cells of a row that is longer than the header.
    """
    if not table(state, start, end, True):
        return False
    if not silent:
        state.line = start + 2
        while state.line < end and _continues_table(state, state.line, end):
            state.line += 1
        lines = (start, *range(start + 2, state.line))
        state.push("table", "table", 0).children = [_row(state, line) for line in lines]
    return True


def _continues_table(state: StateBlock, line: int, end: int) -> bool:
    if state.isEmpty(line) or state.sCount[line] < state.blkIndent or state.is_code_block(line):
        return False
    openers = state.md.block.ruler.getRules("blockquote")
    return not any(opens(state, line, end, True) for opens in openers)


def _row(state: StateBlock, line: int) -> Token:
    source = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip()
    cells = _CELL_EDGE.split(source.removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    contents = (cell.strip().replace("\\|", "|") for cell in cells)
    return Token("row", "tr", 0, children=[Token("inline", "", 0, content=c) for c in contents])


def _build() -> MarkdownIt:
    parser = _Parser("commonmark", {"maxNesting": MAX_DEPTH + 3}).enable(["table", "strikethrough"])
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
    interrupts = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.at("blockquote", _quote, {"alt": interrupts})
    parser.block.ruler.before("table", "too_deep", _too_deep)
    parser.parse("*a*")  # compiles the rule tables, which is unsafe once threads share the parser
    return parser


_PARSER = _build()


def parse(markdown: str) -> list[Token]:
    if sum(map(markdown.count, "[|*_~\n")) > MAX_MARKS:  # it is shown as written
        return [Token("html_block", "", 0, content=markdown)]
    definitions: dict[str, object] = {}
    tokens = _PARSER.parse(markdown, definitions)
    # Cells come last, since their links may be defined anywhere in the text.
    for row in (row for token in tokens if token.type == "table" for row in token.children or ()):
        for cell in row.children or ():
            cell.children = _PARSER.parseInline(cell.content, definitions)[0].children
    return tokens
