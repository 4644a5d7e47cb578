"""The `browser` tool, and its parts as tools of their own."""

from typing import Any, Literal

from config.settings import Backend
from runtime.tools.base import Output, tool
from runtime.tools.context import Context
from runtime.tools.paging import Offset

OnThePage = Literal[
    "click", "hover", "type", "press", "select", "scroll", "accept", "dismiss", "evaluate"
]
OnTabs = Literal["tabs", "open", "switch", "close"]
Verb = Literal["navigate", "back", "snapshot", "read", "screenshot", "download", OnThePage, OnTabs]

_browsing = tool(effect="unsafe", off_by_default=True)


async def _do(context: Context, action: str, **details: Any) -> Output:
    from gateway.browser.visit import Request, carry_out

    return await carry_out(context, Request(action, **details))


@_browsing
async def browser(
    context: Context,
    action: Verb,
    url: str = "",
    ref: str = "",
    text: str = "",
    tab: str = "",
    offset: Offset = 0,
    send: bool = False,
    use: Backend | None = None,
) -> Output:
    """Use a web browser. snapshot shows the page with a ref for each control; read gives its text
    as Markdown; accept and dismiss answer a dialog.

    Args:
        text: What to type, the key to press, the option to select, where to scroll (up, down, top,
            bottom), or JavaScript to evaluate.
        tab: Default: the one last used.
        send: Post the screenshot or download in this chat.
        use: Your own browser, or the owner's through its extension. Later calls stay there.
    """
    return await _do(
        context, action, url=url, ref=ref, text=text, tab=tab, offset=offset, send=send, use=use
    )


@_browsing
async def browser_navigate(context: Context, url: str, use: Backend | None = None) -> Output:
    """Go to a page, in your own browser or in the owner's through its extension."""
    return await _do(context, "navigate", url=url, use=use)


@_browsing
async def browser_read_active_tab(
    context: Context, offset: Offset = 0, use: Backend | None = None
) -> Output:
    """Read the current tab as Markdown. With use=extension, one that the owner has shared."""
    return await _do(context, "read", offset=offset, use=use)


@_browsing
async def browser_tab_manage(
    context: Context,
    action: OnTabs = "tabs",
    url: str = "",
    tab: str = "",
    use: Backend | None = None,
) -> Output:
    """List the browser's tabs, or open, switch to or close one."""
    return await _do(context, action, url=url, tab=tab, use=use)


@_browsing
async def browser_discover_elements(context: Context, offset: Offset = 0) -> Output:
    """List the current tab's links, buttons and fields, each with a ref."""
    return await _do(context, "elements", offset=offset)


@_browsing
async def browser_dom_action(
    context: Context, action: OnThePage, ref: str = "", text: str = ""
) -> Output:
    """Act in the current tab. accept and dismiss answer a dialog.

    Args:
        text: What to type, the key to press, the option to select, where to scroll (up, down, top,
            bottom), or JavaScript to evaluate.
    """
    return await _do(context, action, ref=ref, text=text)


@_browsing
async def browser_screenshot(context: Context, send: bool = False) -> Output:
    """Take a picture of the current tab. With `send`, post it in this chat."""
    return await _do(context, "screenshot", send=send)
