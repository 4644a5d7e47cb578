"""`roost web`."""

import click

from config.errors import SetupError
from config.paths import Home


@click.command("web")
@click.option("--sign-out", is_flag=True, help="Sign every browser out instead.")
def web_link(sign_out: bool) -> None:
    """Print a link that signs a browser in to the web app."""
    import asyncio

    import aiohttp

    from gateway import contact

    if not (found := contact.find(Home.from_environment())):
        raise SetupError("Roost is not running. Start it with `roost run`.")

    async def call(method: str, path: str) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {found.token}"}
        try:
            async with aiohttp.request(method, found.url + path, headers=headers) as response:
                body: dict[str, str] = await response.json()
        except aiohttp.ClientError as error:
            raise SetupError(f"Roost does not answer: {error}") from None
        if not response.ok:
            raise SetupError(f"Roost refused: {body['error']}")
        return body

    if sign_out:
        asyncio.run(call("DELETE", "/api/browsers"))
        click.echo("Every browser is signed out.")
    else:
        click.echo(asyncio.run(call("POST", "/api/links"))["url"])
