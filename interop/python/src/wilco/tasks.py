"""The clock, and an owner for background tasks."""

import asyncio
import math
from collections.abc import Coroutine
from typing import Any


def now() -> float:
    return asyncio.get_running_loop().time()


def millis(seconds: float) -> int:
    return max(math.ceil(seconds * 1000), 0)


class Tasks:
    """Unlike a TaskGroup, one task's failure leaves the others running."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn[T](self, work: Coroutine[Any, Any, T], eager: bool = False) -> asyncio.Task[T]:
        """Start a task. An `eager` one runs at once, until it first has to wait."""
        task = asyncio.create_task(work, eager_start=eager)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def close(self) -> None:
        """Cancel every task, and wait for them all."""
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)
