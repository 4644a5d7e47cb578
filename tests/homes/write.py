"""Writes a small, lived-in home for later releases to open: `python -m tests.homes.write NAME`.

Never write one again that is here already. Each stands for what a release has left on disks.
"""

import asyncio
import shutil
import sys
import tarfile
from pathlib import Path

from config.paths import Home
from tests.fakes.clock import FakeClock, until
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.harness import GROUP, GUEST, OWNER, STRANGER, Roost


async def live_in(home):
    async with FakeTelegram() as telegram, FakeModel() as model:
        roost = Roost(home, telegram, model, FakeClock())
        owner, newcomer = roost.person(OWNER), roost.person(STRANGER)
        await roost.start()
        await owner.asks("The heron nests by the weir.")
        await owner.asks("/new")
        model.calls("memory", action="add", content="The cat is called Miso.")
        await owner.asks("Remember my cat.")
        await owner.asks('/jobs add cron="0 9 * * *" text="Water the basil"')
        await roost.person(GUEST, GROUP).asks("The gate code has changed.")
        await newcomer.asks("May I?")
        await owner.taps("Trust")
        (home.agent("main") / "old").mkdir()
        model.calls("exec", command="rm -r old")
        await owner.asks("Tidy up.")

        telegram.fail("sendMessage", 502, times=None)
        newcomer.says("An answer that waits.")
        await roost.clock.until(lambda: "that waits" in model.requests[-1].latest)
        await roost.pass_time(2)
        model.says(gate := model.gate())
        roost.person(GUEST).says("A turn that is cut off.")
        await until(lambda: gate.reached)
        await roost.stop()


def _without_an_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


if __name__ == "__main__":
    root = Path("/tmp/roost-home")  # transcripts hold paths
    root.mkdir()
    asyncio.run(live_in(Home(root)))
    shutil.rmtree(root / "cache", ignore_errors=True)
    with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.gz"), "x:gz") as archive:
        archive.add(root, ".", filter=_without_an_owner)
    shutil.rmtree(root)
