"""A call under way, as the application sees it."""

import asyncio
from typing import Self

from . import limits
from .errors import CallError
from .exchange import Exchange
from .frames import Fault
from .request import Request


class Call:
    """An async iterator over the reply: each chunk, then the handler's return value if any.

    A failure raises CallError after the chunks that came before it. Leaving `async with` early
    cancels the call.
    """

    def __init__(self, exchange: Exchange, parent: Request | None, max_body: int) -> None:
        self._exchange, self._parent, self._max_body = exchange, parent, max_body
        self._exhausted = False

    @property
    def degraded(self) -> str | None:
        """Once the reply is read: not None if it stands in for the real one, such as "cached"."""
        return self._exchange.degraded

    def cancel(self, reason: str = "") -> None:
        """End the call, unless it has ended, and tell its handler why."""
        self._exchange.cancel(reason)

    async def read(self) -> bytes:
        """Return the rest of the reply as one value, of at most the node's `max_body`."""
        reply = bytearray()
        async for piece in self:
            reply += piece
            if len(reply) > self._max_body:
                message = f"the reply is over the limit of {self._max_body} bytes: stream it"
                self.cancel(message)
                raise self._exchange.error(Fault(code="too_large", ran="yes", message=message))
        return bytes(reply)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        reason = str(error) if isinstance(error, asyncio.CancelledError) else ""
        self.cancel(reason or "the caller stopped waiting")

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        exchange = self._exchange
        while not (chunk := exchange.inbox.take()) and exchange.outcome is None:
            exchange.readable.clear()
            await exchange.readable.wait()
        if chunk:
            if exchange.inbox.unacked >= limits.ACK_EVERY:
                exchange.acknowledge()
            return chunk
        if isinstance(exchange.outcome, CallError):
            raise exchange.outcome
        if self._parent and self._parent.degraded is None:
            self._parent.degraded = self.degraded
        if self._exhausted or not exchange.outcome:
            raise StopAsyncIteration
        self._exhausted = True
        return exchange.outcome
