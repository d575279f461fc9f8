"""A running request, as its handler sees it."""

import asyncio
from collections.abc import Callable
from typing import Literal

from . import frames, hashes, limits
from .errors import Failed
from .record import Record
from .steps import Steps
from .tasks import now


class Request:
    """When its caller cancels or its deadline passes, the handler's task is cancelled."""

    def __init__(
        self, record: Record, header: frames.Request, body: bytes, deadline: float, max_body: int
    ) -> None:
        self.id: bytes = header.id
        self.peer = record.peer  # the authenticated caller
        self.op, self.body, self.meta = header.op, body, header.meta
        self.hops, self.path = header.hops, header.path
        self.traceparent, self.tracestate = header.traceparent, header.tracestate
        self.degraded: str | None = None  # marks the reply; set if a child's reply was marked
        self.stopped: Literal["cancelled", "deadline"] | None = None
        self.reason = ""  # why it was stopped
        self.on_stop: set[Callable[[str], object]] = set()  # each is told the reason, once
        self._record, self._deadline, self._max_body = record, deadline, max_body
        self._steps = Steps(header.elsewhere)
        self._unsent = 0

    @property
    def global_id(self) -> bytes:
        """The ID to give to an outside system. Unlike `id`, no other caller's request has it."""
        return hashes.global_id(self.peer, self.id)

    @property
    def remaining(self) -> float:
        """The seconds until the deadline."""
        return max(self._deadline - now(), 0)

    async def write(self, chunk: bytes) -> None:
        """Stream a piece of the reply, waiting while the caller is behind."""
        record = self._record
        self._check_size(chunk)
        while record.outbox.holds_back(chunk) and not record.result:
            if self.stopped:  # no ACK will come
                raise asyncio.CancelledError(self.reason)
            record.acked.clear()
            await record.acked.wait()
        if record.result:
            raise RuntimeError(f"the handler of {self.op!r} wrote a chunk after it returned")
        if not chunk:
            return
        record.outbox.add(bytes(chunk))
        if not self._unsent:  # chunks that are written together share a frame
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += len(chunk) + limits.CHUNK_COST
        if self._unsent >= limits.INLINE:
            await asyncio.sleep(0)

    def _flush(self) -> None:
        self._unsent = 0
        self._record.flush()

    def _check_size(self, piece: bytes) -> None:
        if len(piece) > self._max_body:
            message = f"a reply of {len(piece)} bytes is over the limit of {self._max_body}"
            raise Failed(message + ": write it in chunks", "too_large")

    def _stop(self, cause: Literal["cancelled", "deadline"], reason: str) -> None:
        if not self.stopped:
            self.stopped, self.reason = cause, reason
            for tell in list(self.on_stop):
                tell(reason)
