import pytest

from tests.channels.telegram_bench import GROUP, open_bench
from tests.fakes.clock import until

URL = "https://roost.example/channels/telegram/events"


@pytest.fixture
async def bench(clock):
    async with open_bench(clock) as bench:
        bench.build(webhook_url=URL, chats=[GROUP])
        yield bench


async def next_check(bench):
    await until(lambda: bench.health.last_contact is not None)
    before = bench.health
    await bench.clock.until(lambda: bench.health != before, step=5)
    return bench.health


async def test_only_a_recent_failure_to_deliver_is_trouble(bench):
    bench.listen()
    await until(lambda: bench.tg.webhook)
    failure = {"pending_update_count": 1, "last_error_message": "Connection refused"}
    bench.tg.webhook |= failure | {"last_error_date": int(bench.clock.now()) - 3_600}
    assert (await next_check(bench)).state == "connected"
    bench.tg.webhook["last_error_date"] = int(bench.clock.now())
    assert "Connection refused" in (await next_check(bench)).detail


async def test_an_address_that_telegram_refuses_needs_a_person(bench):
    bench.tg.fail("setWebhook", 400, "Bad Request: bad webhook: Failed to resolve host")
    bench.listen()
    await until(lambda: bench.health.state == "failed")
    assert "resolve host. Check channels.telegram.webhook_url" in bench.health.detail
    await bench.clock.until(lambda: bench.health.state == "connected", step=5)


async def test_a_webhook_that_another_program_takes_is_reported_and_taken_back(bench, caplog):
    bench.listen()
    await until(lambda: bench.tg.webhook)
    bench.tg.webhook["url"] = "https://rival.example/its-secret"
    await next_check(bench)
    assert bench.tg.webhook["url"] == URL
    assert "another program" in caplog.text and "its-secret" not in caplog.text


async def test_the_warning_about_privacy_mode_ends_once_it_is_off(bench):
    bench.tg.privacy_mode = True
    bench.listen()
    await until(lambda: "privacy mode" in bench.health.detail)
    bench.tg.privacy_mode = False
    await bench.clock.until(lambda: not bench.health.detail, step=5)
