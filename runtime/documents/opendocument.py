"""LibreOffice's text documents, spreadsheets and presentations, which markitdown does not read."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

_MAX_REPEAT = 100  # a sheet pads its rows and columns with repeats by the million
_SPACES = {"s": " ", "tab": "\t", "line-break": "\n"}


def to_markdown(content: bytes) -> str:
    bodies = (part for part in fromstring(content) if _name(part) == "body")
    return "\n\n".join(block for body in bodies for block in _blocks(body) if block.strip())


def _blocks(parent: Element) -> Iterator[str]:
    for element in parent:
        match _name(element):
            case "h":
                yield f"{'#' * min(_number(element, 'outline-level'), 6)} {_text(element)}"
            case "p":
                yield _text(element)
            case "list":
                items = ("\n".join(_blocks(item)).replace("\n", "\n  ") for item in element)
                yield "\n".join(f"- {item}" for item in items)
            case "table":
                yield f"## {_attribute(element, 'name') or 'Table'}"
                yield _table(element)
            case "page":
                yield f"## {_attribute(element, 'name') or 'Slide'}"
                yield from _blocks(element)
            case name if name != "tracked-changes":
                yield from _blocks(element)


def _table(table: Element) -> str:
    rows: list[list[str]] = []
    for row in (each for each in table.iter() if _name(each) == "table-row"):
        cells: list[str] = []
        for cell in row:
            text = " ".join(" ".join(_blocks(cell)).split()).replace("|", "\\|")
            cells += [text] * _number(cell, "number-columns-repeated")
        while cells and not cells[-1]:
            cells.pop()
        rows += [cells] * _number(row, "number-rows-repeated") if cells else []
    width = max(map(len, rows), default=0)
    rows[1:1] = [["---"] * width] if rows else []
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in rows)


def _text(element: Element) -> str:
    inner = ((_SPACES.get(_name(child)) or _text(child)) + (child.tail or "") for child in element)
    text = (element.text or "") + "".join(inner)
    return f"[{text}]({_attribute(element, 'href')})" if _name(element) == "a" else text


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _number(element: Element, name: str) -> int:
    return min(int(_attribute(element, name) or 1), _MAX_REPEAT)
