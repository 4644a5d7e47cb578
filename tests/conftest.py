import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests import programs
from tests.fakes.clock import FakeClock

OUTSIDE_DATA = Path(__file__).parents[2] / "shared" / "data"
_PROVIDER_VARIABLES = ("ANTHROPIC_", "OPENAI_", "AWS_", "OLLAMA_", "ROOST_", "CLAUDE_")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Whatever keys the developer has, tests see none and ask no cloud for any."""
    for name in list(os.environ):
        if name.startswith(_PROVIDER_VARIABLES):
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        HF_HUB_DISABLE_TELEMETRY="1",
        DO_NOT_TRACK="1",
    )
    # A background job ignores Ctrl-C, and so would every command that a test starts.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if not OUTSIDE_DATA.is_dir():
        absent = [item for item in items if item.get_closest_marker("outside")]
        config.hook.pytest_deselected(items=absent)
        items[:] = [item for item in items if item not in absent]


def pytest_collection_finish():
    """What has been imported lives to the end, so no collection needs to go through it."""
    gc.freeze()


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if absent := programs.missing(marker.args):
            pytest.skip(f"{item.name} needs {', '.join(absent)}: {programs.install_line(absent)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Under CI a skipped test is a failure: {report.longrepr}"
    return report


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def outside_data():
    return OUTSIDE_DATA


def pytest_addoption(parser):
    parser.addoption(
        "--every-step", action="store_true", help="kill a team at every step, not at a sample"
    )
