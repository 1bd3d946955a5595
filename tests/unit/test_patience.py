"""Waiting out GitHub, on a virtual clock."""

import anyio
import pytest
import trio.testing

from nexus.actors.patience import persist
from nexus.github.errors import Broken, RateLimited, Unreadable
from nexus.logs import Alerts

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "trio", {"clock": trio.testing.MockClock(autojump_threshold=0)}


def failing_until(seconds, error):
    async def request():
        if anyio.current_time() < seconds:
            raise error
        return "answer"

    return request


async def test_a_day_long_outage_is_waited_out_with_one_alert(caplog):
    alerts, request = Alerts(), failing_until(86_400, Broken("502"))
    assert await persist(alerts, "test", "item", request, control=request) == "answer"
    assert anyio.current_time() < 86_400 + 46
    assert (caplog.text.count("WARN test item: 502"), alerts.standing()) == (1, [])


async def test_an_item_that_fails_while_the_control_works_is_given_up():
    with pytest.raises(Unreadable):
        await persist(
            Alerts(), "test", "item", failing_until(86_400, Broken("502")), control=failing_until(0, None)
        )
    assert 15 < anyio.current_time() < 25


async def test_a_rate_limit_is_waited_out_exactly():
    await persist(Alerts(), "test", "item", failing_until(1, RateLimited(900)))
    assert anyio.current_time() == 900
