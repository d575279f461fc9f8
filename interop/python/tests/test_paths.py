"""Limits that follow the path. There is no network, and no waiting."""

import asyncio
from types import SimpleNamespace

import pytest

from wilco import limits
from wilco.dialler import Dialler
from wilco.link import Link
from wilco.tasks import Tasks, now
from wilco.timing import Timing


def timing(rtt=0.02):
    timing = Timing()
    timing.sample(rtt)
    return timing


class Path:
    """Its dials take the given times, one after another."""

    def __init__(self):
        self.tasks, self.delays, self.instance, self.given_up = Tasks(), [], 7, 0
        self.dialler = Dialler(self.dial, self.tasks)

    async def dial(self):
        try:
            await asyncio.sleep(self.delays.pop(0))
        except asyncio.CancelledError:
            self.given_up += 1
            raise
        return SimpleNamespace(
            error=None, instance=self.instance, timing=timing(), ready=lambda: asyncio.sleep(0)
        )


@pytest.fixture
async def path(clock):
    clock.skips_waits = True
    path = Path()
    yield path
    await path.tasks.close()


@pytest.mark.parametrize("rtt, silence, attempt", [(0.02, 1.8, 2.2), (3, 15.4, 18), (20, 30, 30.4)])
def test_the_silence_limit_and_attempt_timeout_follow_the_round_trip(rtt, silence, attempt):
    assert timing(rtt).silence_limit(0) == pytest.approx(silence)
    assert timing(rtt).attempt_timeout(0) == pytest.approx(attempt)


@pytest.mark.parametrize("delays, took", [([5, 5], 5), ([50, 1], 4)])
async def test_a_dial_goes_on_past_its_limit_and_the_first_link_wins(path, delays, took):
    path.delays, began = delays, now()
    with pytest.raises(TimeoutError):
        await path.dialler.connect()
    await path.dialler.connect()
    assert (round(now() - began), path.given_up) == (took, 1)


async def test_the_dial_limit_grows_to_twice_what_a_dial_needed(path):
    path.delays = [2.5, 4.9]
    (await path.dialler.connect()).error = ConnectionError()
    assert not (await path.dialler.connect()).error


@pytest.mark.parametrize("instance, gap, limit", [(7, 2, 3.6), (8, 2, 1.8), (7, 31, 1.8)])
async def test_a_false_verdict_doubles_the_silence_limit_for_a_minute(path, instance, gap, limit):
    path.delays = [0, 0]
    first = await path.dialler.connect()
    first.error, first.timing.fell_silent, path.instance = ConnectionError(), now(), instance
    await asyncio.sleep(gap)
    second = await path.dialler.connect()
    assert second.timing.silence_limit(now() + 59) == limit
    assert second.timing.silence_limit(now() + 60) == limits.DEAD_AFTER


@pytest.mark.parametrize("waiters, seconds", [({"a call"}, 1.4), (set(), 10.15)])
async def test_a_probe_gets_longer_when_no_call_waits(path, waiters, seconds):
    silent = SimpleNamespace(heard=now())
    link = SimpleNamespace(_connection=silent, timing=timing(), waiters=waiters, ping=lambda: None)
    assert not await Link._probe(link)
    assert now() - silent.heard == pytest.approx(seconds, abs=0.1)
