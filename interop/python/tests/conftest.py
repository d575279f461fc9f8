import asyncio
import gc
import time

import pytest

from wilco import Node


class Clock:
    """The loop's time, in which a turn lasts at most 1 ms more than the loop chose to wait.

    Every node of a test is on that loop, so a busy machine makes none of them late.
    """

    def __init__(self, select):
        self.skips_waits = False  # for tests that have no sockets to wait for
        self._select = select
        self._now = self._real = time.monotonic()

    def time(self):
        return self._now

    def select(self, timeout):
        if self.skips_waits and timeout:
            self._now, timeout = self._now + timeout, 0
        events = self._select(timeout)
        before, self._real = self._real, time.monotonic()
        self._now += min(self._real - before, (timeout or 0) + 0.001)
        return events


@pytest.fixture
async def clock(monkeypatch):
    loop = asyncio.get_running_loop()
    clock = Clock(loop._selector.select)
    monkeypatch.setattr(loop, "time", clock.time)
    monkeypatch.setattr(loop._selector, "select", clock.select)
    return clock


@pytest.fixture(autouse=True)
async def clean_loop(clock):
    """Fail a test that hangs, leaves a task behind, or makes the event loop log an error."""
    loop, errors = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    watchdog = loop.call_later(60, lambda: [task.cancel() for task in asyncio.all_tasks()])
    yield
    watchdog.cancel()
    await asyncio.sleep(0)
    gc.collect(1)
    assert not errors
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.fixture
async def caller():
    async with Node() as node:
        yield node


@pytest.fixture
async def receiver(caller):
    async with Node(allow=[caller.peer]) as node:

        @node.handler("echo")
        async def echo(request):
            return request.body

        yield node


@pytest.fixture
async def to(receiver):
    return await receiver.listen()
