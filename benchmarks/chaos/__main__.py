"""Kills, freezes and restarts a cluster under load. Run: python -m benchmarks.chaos"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos import faults
from benchmarks.chaos.run import Plan, run


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    for name, default in vars(Plan()).items():
        if type(default) in (int, float):
            parser.add_argument(
                f"--{name}", type=type(default), default=default, help="%(default)s"
            )
    parser.add_argument("--faults", nargs="*", choices=faults.NAMES, default=Plan.faults)
    parser.add_argument("--forked", action="store_true", help="start processes by forking")
    parser.add_argument("--keep", type=Path, help="a new folder for the homes, logs and chats")
    options = vars(parser.parse_args())
    keep, plan = options.pop("keep"), Plan(**options)
    with tempfile.TemporaryDirectory() as scratch:
        outcome = asyncio.run(run(plan, (keep or Path(scratch)).resolve(), print))
    print(f"{plan.messages} messages in {plan.sessions} sessions, {outcome.jobs} one-off jobs")
    print(", ".join(f"{name}: {count}" for name, count in outcome.faults.items()))
    for name, found in vars(outcome.verdict).items():
        shown = f"{len(found)} {found[:5] or ''}" if isinstance(found, list) else found
        print(f"{name.replace('_', ' ')}: {shown}")
    print(f"tracebacks in the logs: {outcome.tracebacks}")
    return bool(outcome.verdict.violations or outcome.tracebacks)


sys.exit(main())
