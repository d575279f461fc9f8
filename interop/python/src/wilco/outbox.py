"""The chunks that a handler has written, for as long as they must be kept (§7)."""

import secrets
from collections.abc import Iterator

from . import limits


class Outbox:
    def __init__(self, keep_bytes: int) -> None:
        """Keep the whole reply, acknowledged or not, while it fits `keep_bytes` (S6)."""
        self.run = secrets.randbelow(2**32 - 1) + 1
        self.first = 0  # the oldest chunk that is kept
        self.count = 0
        self.size = 0  # of those that are kept
        self._chunks: dict[int, bytes] = {}
        self._acked = 0
        self._unacked_cost = 0
        self._room = keep_bytes

    def holds_back(self, chunk: bytes) -> bool:
        """Whether the handler must wait for an ACK before it adds this chunk (S4)."""
        whole = len(chunk) <= self._room and self.count < limits.KEPT_CHUNKS
        return not whole and self._unacked_cost >= limits.WINDOW

    def add(self, chunk: bytes) -> None:
        self._chunks[self.count] = chunk
        self.count += 1
        self.size += len(chunk)
        self._room -= len(chunk)
        self._unacked_cost += len(chunk) + limits.CHUNK_COST

    def acknowledge(self, upto: int) -> None:
        while self._acked < min(upto, self.count):
            self._unacked_cost -= len(self._chunks[self._acked]) + limits.CHUNK_COST
            self._acked += 1
        while self.first < self._acked and (self._room < 0 or self.count > limits.KEPT_CHUNKS):
            self.size -= len(self._chunks.pop(self.first))
            self.first += 1

    def clear(self) -> None:
        self._room = -1
        self.acknowledge(self.count)

    def batches(self, start: int, size: int) -> Iterator[list[bytes]]:
        """Group the chunks from `start` into frames of at most `size` bytes, or of one chunk."""
        batch: list[bytes] = []
        room = size
        for chunk in map(self._chunks.__getitem__, range(start, self.count)):
            if batch and (len(chunk) > room or len(batch) == limits.ITEMS):
                yield batch
                batch, room = [], size
            batch.append(chunk)
            room -= len(chunk)
        if batch:
            yield batch
