"""`roost backup` and `roost restore`."""

import json
import time
from pathlib import Path

import click

from config.errors import SetupError
from config.paths import Home
from gateway.cli.common import json_option


@click.command()
@click.argument("file", type=click.Path(path_type=Path), default=".")
@json_option
def backup(file: Path, as_json: bool) -> None:
    """Save everything in one archive, to this file or folder. Roost may be running."""
    import asyncio

    from config.clock import Clock
    from gateway.backup.taking import take
    from gateway.cli.starting import read_settings

    if not (home := Home.from_environment()).root.is_dir():
        raise SetupError(f"There is nothing to save: {home.root} does not exist.")
    home.create()
    if not (file.suffix or file.exists()):
        try:
            file.mkdir(0o700)
        except OSError as error:
            raise SetupError(f"Cannot create {file}: {error.strerror}.") from None
    if file.is_dir():
        file /= time.strftime("roost-backup-%Y%m%d-%H%M%S.tar.gz")
    store, files = asyncio.run(take(home, read_settings(home).store, file, Clock()))
    if as_json:
        click.echo(json.dumps({"file": str(file), "bytes": file.stat().st_size, "files": files}))
    else:
        click.echo(f"Saved {file}: {store}, in {files:,} files. It holds your keys.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Move what is in Roost's home aside first.")
@click.option("--check", is_flag=True, help="Only verify it.")
def restore(file: Path, replace: bool, check: bool) -> None:
    """Verify a backup, and put it in Roost's home."""
    import asyncio
    import tempfile
    from contextlib import suppress

    from gateway.backup import restoring
    from gateway.cli.starting import read_settings

    home = Home.from_environment()
    if check:
        with tempfile.TemporaryDirectory(prefix="roost-") as scratch:
            done = asyncio.run(restoring.verify(file, Path(scratch), only="state/"))
    else:
        done = asyncio.run(restoring.restore(file, home, replace=replace))
    taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(done.header.at))
    click.echo(f"{'Verified' if check else 'Restored'} the backup of {taken}: {done.store}.")
    if check:
        return
    if done.replaced:
        click.echo(f"What was there before is in {done.replaced}.")
    if done.header.home != str(home.root):
        click.echo(f"It was taken in {done.header.home}, where old attachments are still expected.")
    with suppress(SetupError):  # a workspace may not be on this machine yet; `roost run` says so
        if read_settings(home).store.url:
            click.echo(
                "To put it in Redis, which has to be empty, run `roost store migrate redis`."
            )
