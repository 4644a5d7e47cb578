"""The `read` and `file_to_markdown` tools."""

import asyncio
import os
from contextlib import closing
from itertools import islice
from typing import Annotated, BinaryIO

from pydantic import Field

from config.extras import install_command
from config.rights import Rights
from config.text import stamp
from runtime.documents import DOCUMENTS
from runtime.documents.converter import has_markitdown
from runtime.files import text
from runtime.formats import is_picture
from runtime.tools.base import Output, ToolError, tool
from runtime.tools.context import Context
from runtime.tools.paging import Offset, page
from runtime.tools.paths import cleared, explained, open_cleared, reads, shown
from workspaces.handles import open_folder

Line = Annotated[int, Field(ge=1)]

_MAX_TEXT = 50_000
_MAX_LISTED = 20_000


@tool(effect="read", rights=Rights.GUEST, check=reads)
async def read(context: Context, path: str, offset: Line = 1, limit: Line = 2_000) -> Output:
    """Read a text file's numbered lines, list a folder, or look at an image.

    Args:
        path: Relative to the workspace, as for all tools.
        offset: The first line.
    """
    if await asyncio.to_thread(cleared(context).is_dir):
        return Output(await asyncio.to_thread(_listing, context, offset, limit))
    with await asyncio.to_thread(open_cleared, context) as file:
        start = await asyncio.to_thread(file.read, 4096)
        if is_picture(start):
            image = await context.kit.documents.image(file)
            return Output(f"The image {shown(context, cleared(context))}:", images=(image,))
        if start.startswith(b"%PDF-") or text.is_binary(start):
            known = cleared(context).suffix.lower() in DOCUMENTS
            advice = await asyncio.to_thread(_how_to_convert) if known else ""
            raise ToolError(f"That is not a text file.{advice}")
        seen = {str(cleared(context)): stamp(os.fstat(file.fileno()))}
        return Output(await asyncio.to_thread(_numbered, file, offset, limit), stamps=seen)


@tool(effect="read", rights=Rights.GUEST, check=reads, available=lambda kit: has_markitdown())
async def file_to_markdown(context: Context, path: str, offset: Offset = 0) -> str:
    """Read a PDF, Word, Excel, PowerPoint, LibreOffice, EPUB or ZIP file."""
    with await asyncio.to_thread(open_cleared, context) as file:
        markdown = await context.kit.documents.markdown(file, cleared(context).suffix.lower())
    return page(markdown, offset) or "It has no text. Perhaps it holds only pictures or scans."


def _how_to_convert() -> str:
    if has_markitdown():
        return " Use file_to_markdown."
    return f" To read it, the owner has to run `{install_command('documents')}`, and restart."


def _numbered(file: BinaryIO, offset: int, limit: int) -> str:
    rows: list[str] = []
    size = 0
    with closing(text.lines(file, offset)) as lines:
        for number, line in enumerate(lines, offset):
            if len(rows) == limit or size > _MAX_TEXT:
                return "\n".join([*rows, f"[There is more; go on with offset {number}.]"])
            rows.append(f"{number}\t{line}")
            size += len(rows[-1])
    return "\n".join(rows) or ("[Empty.]" if offset == 1 else f"[There is no line {offset}.]")


def _listing(context: Context, offset: int, limit: int) -> str:
    with (
        explained(context, "list"),
        open_folder(cleared(context)) as folder,
        os.scandir(folder) as entries,
    ):
        some = islice(entries, _MAX_LISTED)
        names = sorted(each.name + "/" * each.is_dir(follow_symlinks=False) for each in some)
        is_cut = next(entries, None) is not None
    end = offset - 1 + min(limit, 1_000)
    more = [f"[There is more; go on with offset {end + 1}.]"] * (len(names) > end)
    more += [f"[Only {_MAX_LISTED:,} of its entries are listed. Use glob.]"] * is_cut
    return "\n".join(names[offset - 1 : end] + more) or "[Empty.]"
