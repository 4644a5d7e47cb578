"""What an owner is asked before an agent acts in their browser, where it is signed in as them."""

from yarl import URL

from gateway.browser import Place, Request
from runtime.browser.driver import Tab
from runtime.history import shortened
from runtime.permissions import policy
from runtime.permissions.actions import Action, Concern
from runtime.tools.context import Context

_VISITS = Concern(kind="escape", reason="reads and acts on that site, signed in as you")
_SCRIPTS = Concern(kind="sensitive", reason="can do all that you can on that site, out of sight")


def site_of(url: str) -> str:
    """Empty for a blank page. In Punycode, so that no name can pass for another."""
    return (URL(url).host_port_subcomponent or "").removeprefix("www.")


def needed(device: str, place: Place, tabs: list[Tab], url: str, request: Request) -> Action | None:
    """The subject names the site alone, so that is what a grant covers."""
    site, is_script = site_of(url), request.action == "evaluate"
    known = {each for tab in tabs for each in (site_of(tab.shared_at), place.sites.get(tab.id))}
    if is_script:
        subject, concern = f"JavaScript on {site or 'a blank page'}", _SCRIPTS
    elif site and site not in known:
        subject, concern = site, _VISITS
    else:
        return None
    return Action(
        kind="tool",
        subject=f"{subject} in your browser",
        concerns=(concern,),
        preview=shortened(request.text, 3_000) if is_script else "",
        device=device,
    )


async def is_given(context: Context, action: Action) -> bool:
    """By the mode or a grant, so that nobody has to be asked."""
    mode = await context.conversation.mode()
    verdict = policy.judge(action, context.workspace, context.rights, mode, sandbox=False)
    return verdict.decision == "allow" or await context.conversation.is_granted(action)
