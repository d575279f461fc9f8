"""The link to one address, and the dials that bring it (L2)."""

import asyncio
from collections.abc import Awaitable, Callable

from . import limits
from .errors import Fatal
from .link import Link
from .tasks import Tasks, now


class Dialler:
    """Calls share a dial, and wait for it until the dial limit.

    The dial then goes on beside the next one, and the first link wins. The older dial reaches a
    peer that is distant or busy, and the newer one a peer that has only just come back.
    """

    def __init__(self, dial: Callable[[], Awaitable[Link]], tasks: Tasks) -> None:
        self._dial, self._tasks = dial, tasks
        self._link: Link | None = None  # the latest, even if it has closed
        self._dials: set[asyncio.Task[None]] = set()
        self._outcome: asyncio.Future[Link | Exception] = asyncio.Future()  # of the next to end
        self._limit = limits.DIAL_LIMIT
        self._used = self._due = now()

    @property
    def expired(self) -> bool:
        """Whether it holds nothing that is worth keeping."""
        in_use = self._dials or (self._link and not self._link.error)
        return not in_use and now() - self._used > limits.PATH_MEMORY

    async def connect(self) -> Link:
        self._used = now()
        if self._link and not self._link.error:
            return self._link
        if now() >= self._due:
            self._due = now() + self._limit
            self._dials.add(dial := self._tasks.spawn(self._race()))
            dial.add_done_callback(self._dials.discard)
        done, _ = await asyncio.wait([self._outcome], timeout=self._due - now())
        if not done:
            raise TimeoutError(f"no answer to a dial within {self._limit:.1f} s")
        if isinstance(outcome := done.pop().result(), Exception):
            raise outcome
        await outcome.ready()
        return outcome

    async def _race(self) -> None:
        began = now()
        try:
            link = await self._dial()
        except (OSError, Fatal) as error:
            self._settle(error)
            return
        for dial in self._dials - {asyncio.current_task()}:
            dial.cancel()
        if self._link and link.instance and link.instance == self._link.instance:
            link.timing.inherit(self._link.timing, now())
        self._link = link
        self._limit = min(max(limits.DIAL_LIMIT, 2 * (now() - began)), limits.SETUP_TIMEOUT)
        self._settle(link)

    def _settle(self, outcome: Link | Exception) -> None:
        self._outcome.set_result(outcome)
        self._outcome, self._due = asyncio.Future(), now()
