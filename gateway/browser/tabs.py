"""Which tab a call means."""

from gateway.browser import Place, Request
from runtime.browser.driver import MAX_TABS
from runtime.tools.base import ToolError

_ONLY_LOOK = ("snapshot", "elements", "read", "screenshot", "download", "switch")


def tab_for(request: Request, place: Place, tabs: list[str]) -> str:
    """Empty for a new one. Only a tab that was named or opened is replaced or closed."""
    if request.tab and request.tab not in tabs:
        raise ToolError(f"There is no tab {request.tab} that you may use. `tabs` lists them.")
    tab = request.tab or place.tabs.get(place.backend, "")
    is_chosen = bool(request.tab) or (tab in tabs and tab != place.found)
    if request.action == "open" or (request.goes_somewhere and not is_chosen):
        if len(tabs) >= MAX_TABS:
            raise ToolError(f"{MAX_TABS} tabs are open, which is the limit. Close one.")
        return ""
    if is_chosen:
        return tab
    if not tabs:
        raise ToolError("No tab is open or shared. Navigate to a `url` first.")
    if request.action == "close" or (tab not in tabs and request.action not in _ONLY_LOOK):
        gone = f"Tab {tab} is gone. " if tab and tab not in tabs else ""
        raise ToolError(f"{gone}Name a `tab`; `tabs` lists them.")
    follows_the_owner = request.action == "read" and not request.offset
    return tab if tab in tabs and not follows_the_owner else tabs[-1]
