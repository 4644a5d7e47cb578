"""Parses a command line, and cuts it into the stages that an approval shows."""

from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from runtime.permissions.actions import Stage

_JOINERS = frozenset({"|", "|&", "&&", "||", ";", "&"})
_SEQUENCES = frozenset({"program", "list", "pipeline", "redirected_statement"})


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def parse(command: str) -> Node:
    return Parser(_bash()).parse(command.encode()).root_node


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def stages_of(root: Node, command: str) -> tuple[tuple[Stage, ...], list[int]]:
    """With the byte at which each starts. They are cut from the text, so nothing is left out."""
    source = command.encode()
    stages, starts, at, joiner = [], [], 0, ""
    for start, end in (*sorted(_cuts(root)), (len(source), len(source))):
        between = source[start:end].decode()
        if text := source[at:start].decode(errors="replace").strip():
            stages.append(Stage(text=text, joiner=joiner))
            starts.append(at)
            joiner = ""
        at, joiner = end, joiner or between
    if joiner == "&" and stages:
        stages[-1] = Stage(text=f"{stages[-1].text} &", joiner=stages[-1].joiner)
    return tuple(stages), starts


def _cuts(root: Node) -> Iterator[tuple[int, int]]:
    pending = [root]
    while pending:
        node = pending.pop()
        for child in node.children:
            if child.type in _JOINERS:
                yield child.start_byte, child.end_byte
            elif node.type == "program" and child.type != "comment":
                yield child.start_byte, child.start_byte
            if child.type in _SEQUENCES:
                pending.append(child)
