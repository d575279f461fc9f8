"""The memory ledger: which records exist, for how long, and whether more fit (§4, §5)."""

import asyncio
import os
from collections import Counter, defaultdict

from . import frames, limits
from .record import Record
from .tasks import now


class Ledger:
    def __init__(self, max_records: int, grace: float) -> None:
        self.id = frames.Id(os.urandom(16))
        self.grace = grace
        self._max_records = max_records
        self._records: defaultdict[str, dict[bytes, Record]] = defaultdict(dict)  # by peer and ID
        self._sizes: Counter[str] = Counter()

    def find(self, peer: str, request: bytes) -> Record | None:
        return self._records.get(peer, {}).get(request)

    def has_room(self, peer: str, size: int) -> bool:
        """The last eighth of the records is for peers that hold less than half of them (R8)."""
        greedy = 2 * len(self._records[peer]) > self._max_records
        reserved = self._max_records // 8 if greedy else 0
        return (
            sum(map(len, self._records.values())) + reserved < self._max_records
            and self._sizes[peer] + size <= limits.PEER_BYTES
            and self._sizes.total() + size <= limits.NODE_BYTES
        )

    def add(self, record: Record, deadline: float, size: int) -> None:
        self._records[record.peer][record.id] = record
        self._resize(record, size)
        self.keep(record, deadline)

    def keep(self, record: Record, deadline: float) -> None:
        """Make a record outlast a caller's deadline (R13)."""
        extra = limits.KEYS if record.kind == frames.SEND else 0
        record.expires = max(record.expires, deadline + self.grace + extra)

    def settle(self, record: Record) -> None:
        """Note that a record is done, and so may expire."""
        self._resize(record, len(record.reply or b"") + record.outbox.size)
        if record.kind == frames.KEY:
            record.expires = max(record.expires, now() + limits.KEYS)
        self._expire(record)

    def forget(self, peer: str, forget: frames.Forget) -> None:
        """R14."""
        for ids, action in (forget.bury, self._bury), (forget.drop, self.remove):
            for request in frames.unpack(ids):
                record = self.find(peer, request)
                if record and record.reply is not None and record.kind != frames.KEY:
                    action(record)

    def remove(self, record: Record) -> None:
        self._resize(record, 0)
        del self._records[record.peer][record.id]
        if record.timer:
            record.timer.cancel()

    def clear(self) -> None:
        for records in self._records.values():
            for record in list(records.values()):
                self.remove(record)

    def _bury(self, record: Record) -> None:
        record.reply = None
        record.outbox.clear()
        self._resize(record, 0)

    def _resize(self, record: Record, size: int) -> None:
        self._sizes[record.peer] += size - record.size
        record.size = size

    def _expire(self, record: Record) -> None:
        if now() < record.expires:
            record.timer = asyncio.get_running_loop().call_at(record.expires, self._expire, record)
        else:
            self.remove(record)
