"""The memory ledger: which records exist, for how long, and whether more fit (§4, §5)."""

import asyncio
import os
from collections import Counter
from dataclasses import dataclass

from . import frames, limits
from .frames import Id
from .record import Record
from .tasks import now


@dataclass
class _Entry:
    record: Record
    expires: float = 0
    size: int = 0
    timer: asyncio.TimerHandle | None = None  # set once the record is done


class Ledger:
    def __init__(self, max_records: int, grace: float) -> None:
        self.id = Id(os.urandom(16))
        self.grace = grace
        self._max_records = max_records
        self._entries: dict[tuple[str, bytes], _Entry] = {}
        self._counts: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()
        self._size = 0

    def find(self, peer: str, request: bytes) -> Record | None:
        entry = self._entries.get((peer, request))
        return entry.record if entry else None

    def has_room(self, peer: str, size: int) -> bool:
        """The last eighth of the records is for peers that hold less than half of them (R8)."""
        greedy = 2 * self._counts[peer] > self._max_records
        reserved = self._max_records // 8 if greedy else 0
        return (
            len(self._entries) + reserved < self._max_records
            and self._sizes[peer] + size <= limits.PEER_BYTES
            and self._size + size <= limits.NODE_BYTES
        )

    def add(self, record: Record, deadline: float, size: int) -> None:
        self._entries[record.peer, record.id] = _Entry(record)
        self._counts[record.peer] += 1
        self._resize(record, size)
        self.keep(record, deadline)

    def keep(self, record: Record, deadline: float) -> None:
        """Make a record outlast a caller's deadline (R13)."""
        entry = self._entry(record)
        extra = limits.KEYS if record.kind == frames.SEND else 0
        entry.expires = max(entry.expires, deadline + self.grace + extra)

    def settle(self, record: Record) -> None:
        """Note that a record is done, and so may expire."""
        self._resize(record, len(record.reply or b"") + record.outbox.size)
        if record.kind == frames.KEY:
            entry = self._entry(record)
            entry.expires = max(entry.expires, now() + limits.KEYS)
        self._expire(record)

    def forget(self, peer: str, forget: frames.Forget) -> None:
        """R14."""
        for ids, action in (forget.bury, self._bury), (forget.drop, self.remove):
            for start in range(0, len(ids), 16):
                record = self.find(peer, ids[start : start + 16])
                if record and record.reply is not None and record.kind != frames.KEY:
                    action(record)

    def remove(self, record: Record) -> None:
        self._resize(record, 0)
        self._counts[record.peer] -= 1
        if timer := self._entries.pop((record.peer, record.id)).timer:
            timer.cancel()

    def clear(self) -> None:
        for entry in list(self._entries.values()):
            self.remove(entry.record)

    def _entry(self, record: Record) -> _Entry:
        return self._entries[record.peer, record.id]

    def _bury(self, record: Record) -> None:
        record.bury()
        self._resize(record, 0)

    def _resize(self, record: Record, size: int) -> None:
        entry = self._entry(record)
        self._sizes[record.peer] += size - entry.size
        self._size += size - entry.size
        entry.size = size

    def _expire(self, record: Record) -> None:
        entry = self._entry(record)
        if now() < entry.expires:
            entry.timer = asyncio.get_running_loop().call_at(entry.expires, self._expire, record)
        else:
            self.remove(record)
