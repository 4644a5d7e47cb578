"""The proxy that the environment names for a platform."""

from urllib.request import getproxies, proxy_bypass

from yarl import URL

from config.errors import SetupError


def proxy_for(url: URL) -> str | None:
    """Looked up once: aiohttp's `trust_env` would do it in a thread for every request."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.host or ""):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        usable = URL(proxy).scheme in ("http", "https") and bool(URL(proxy).host)
    except ValueError:
        usable = False
    if not usable:
        raise SetupError(
            f"A channel can use only an HTTP proxy. Set {url.scheme.upper()}_PROXY to one, "
            f"like http://host:3128, or add {url.host} to NO_PROXY."
        )
    return proxy
