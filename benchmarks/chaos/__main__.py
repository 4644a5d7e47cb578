"""Traffic under faults. Run: python -m benchmarks.chaos cluster, or soak"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos import faults, patches, run, soak


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    kinds = parser.add_subparsers(required=True)
    cluster = _options(kinds.add_parser("cluster", help="several processes on Redis"), run)
    cluster.add_argument("--faults", nargs="*", choices=faults.NAMES, default=run.Plan.faults)
    cluster.add_argument("--forked", action="store_true", help="start processes by forking")
    alone = _options(kinds.add_parser("soak", help="one process on SQLite, with everything"), soak)
    alone.add_argument("--faults", nargs="*", choices=soak.Plan.faults, default=soak.Plan.faults)
    alone.add_argument("--flaws", nargs="*", choices=patches.FLAWS, default=())
    options = vars(parser.parse_args())
    kind, keep = options.pop("kind"), options.pop("keep")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = (keep or Path(scratch)).resolve()
        outcome = asyncio.run(kind.run(kind.Plan(**options), folder, print))
    for counts in outcome.work, outcome.faults:
        print(", ".join(f"{name}: {count}" for name, count in counts.items()))
    for name, found in vars(outcome.verdict).items():
        shown = f"{len(found)} {found[:5] or ''}" if isinstance(found, list) else found
        print(f"{name.replace('_', ' ')}: {shown}")
    print(f"tracebacks in the logs: {outcome.tracebacks}")
    return bool(outcome.verdict.violations or outcome.tracebacks)


def _options(parser, kind):
    parser.set_defaults(kind=kind)
    for name, default in vars(kind.Plan()).items():
        if type(default) in (int, float):
            flag = f"--{name.replace('_', '-')}"
            parser.add_argument(flag, type=type(default), default=default, help="%(default)s")
    parser.add_argument("--keep", type=Path, help="a new folder for the homes, logs and chats")
    return parser


sys.exit(main())
