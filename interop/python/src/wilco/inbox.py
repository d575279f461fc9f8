"""The chunks of one run, put back in order for the application (S2, S4)."""

from itertools import accumulate, pairwise

from . import frames, limits


class Inbox:
    def __init__(self, run: int = 0) -> None:
        self.run = run
        self.read = 0  # how many the application has taken
        self.next = 0  # the first that has not arrived
        self.held = 0  # the cost of those that are unread
        self.unacked = 0  # the cost of those read since the last ACK
        self._chunks: dict[int, bytes] = {}

    def add(self, header: frames.Chunk, body: bytes) -> None:
        bounds = pairwise([0, *accumulate(header.cuts), len(body)])
        for seq, (start, end) in enumerate(bounds, header.seq):
            if seq >= self.next and seq not in self._chunks:
                self._chunks[seq] = body[start:end]
                self.held += end - start + limits.CHUNK_COST
        while self.next in self._chunks:
            self.next += 1

    def take(self) -> bytes | None:
        chunk = self._chunks.pop(self.read, None)
        if chunk:
            self.read += 1
            self.held -= len(chunk) + limits.CHUNK_COST
            self.unacked += len(chunk) + limits.CHUNK_COST
        return chunk
