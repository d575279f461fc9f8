import asyncio
import gc

import pytest

from wilco import Node


@pytest.fixture(autouse=True)
async def clean_loop():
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
