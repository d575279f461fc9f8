"""What a receiver knows of one request, and the questions that follow it (§5)."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from . import frames, limits
from .frames import Fault, Question, Result
from .link import Link
from .outbox import Outbox


@dataclass
class Follower:
    """A question, and where its answers go (L8)."""

    link: Link
    question: Question
    next: int | None = None  # the chunk to send next, or None if it gets none

    def send(self, result: Result, body: bytes = b"") -> None:
        attempt = self.question.attempt if isinstance(self.question, frames.Request) else 0
        self.link.send(replace(result, asker=self.question.asker, attempt=attempt), body)

    def fail(self, fault: Fault) -> None:
        self.send(Result(id=self.question.id, fault=fault))

    def takes(self, size: int) -> bool:
        """Check a piece of the reply against the caller's limit, and tell it if that is over."""
        if size > self.link.max_body:
            message = f"a reply of {size} bytes is over the caller's limit of {self.link.max_body}"
            self.fail(Fault(code="too_large", ran="yes", message=message))
        return size <= self.link.max_body


class Record:
    def __init__(self, peer: str, first: frames.Request | frames.Cancel, max_body: int) -> None:
        self.peer, self.id, self.kind = peer, first.id, first.kind
        self.content = frames.Content()  # stays empty if a CANCEL made the record
        self.stop: Callable[[str], None] | None = None  # tells the handler, while it runs
        self.result: Result | None = None
        self.reply: bytes | None = None  # None until it is done, and once it is buried
        self.outbox = Outbox(0 if self.kind == frames.CALL else max_body)
        self.acked = asyncio.Event()
        self.expires = 0.0  # this and the next two are the ledger's to set
        self.size = 0
        self.timer: asyncio.TimerHandle | None = None
        self._followers: dict[tuple[Link, int], Follower] = {}

    def answer(self, link: Link, question: Question, first: bool = False) -> None:
        """Follow the run, or replay it. Only the `first` REQUEST waits for its ACCEPTED (R11)."""
        follower = Follower(link, question)
        if not isinstance(question, frames.Cancel):
            follower.next = question.next if isinstance(question, frames.Attach) else 0
        key = link, question.asker
        if fault := self._obstacle(follower):
            self._followers.pop(key, None)
            follower.fail(fault)
        elif self.result:
            self._conclude(follower, replace(self.result, replayed=True))
        else:
            if follower.next is not None or key not in self._followers:
                self._followers[key] = follower
            if not first:
                self._accept(follower)
            self.flush()

    def announce(self) -> None:
        for follower in self._followers.values():
            self._accept(follower)

    def flush(self) -> None:
        """Send each follower the chunks that it lacks."""
        self._followers = {
            key: follower
            for key, follower in self._followers.items()
            if not follower.link.error and self._send_chunks(follower)
        }

    def acknowledge(self, ack: frames.Ack) -> None:
        if ack.run == self.outbox.run:
            self.flush()
            self.outbox.acknowledge(ack.next)
            self.acked.set()

    def finish(self, result: Result, reply: bytes) -> None:
        chunks = self.outbox.count
        self.result = replace(result, chunks=chunks, run=self.outbox.run if chunks else 0)
        self.reply, self.stop = reply, None
        while self._followers:
            self._conclude(self._followers.popitem()[1], self.result)

    def _obstacle(self, follower: Follower) -> Fault | None:
        """Say why a question cannot be given the reply (S5, R14)."""
        question = follower.question
        if isinstance(question, frames.Attach) and question.run not in (0, self.outbox.run):
            return Fault(code="interrupted", ran="yes", message="those chunks are of another run")
        gone = Fault(code="gone", ran="yes", message="the reply is no longer kept")
        if self.result and self.reply is None:
            return self.result.fault or gone
        return gone if follower.next is not None and follower.next < self.outbox.first else None

    def _accept(self, follower: Follower) -> None:
        asker, running = follower.question.asker, self.stop is not None
        follower.link.send(frames.Accepted(id=self.id, asker=asker, running=running))

    def _conclude(self, follower: Follower, result: Result) -> None:
        reply = self.reply or b""
        if self._send_chunks(follower) and follower.takes(len(reply)):
            follower.send(result, reply)

    def _send_chunks(self, follower: Follower) -> bool:
        if follower.next is None:
            return True
        link, asker, run = follower.link, follower.question.asker, self.outbox.run
        for batch in self.outbox.batches(follower.next, min(limits.INLINE, link.max_body)):
            body = b"".join(batch)
            if not follower.takes(len(body)):
                return False
            cuts = [len(chunk) for chunk in batch[:-1]]
            link.send(
                frames.Chunk(id=self.id, asker=asker, run=run, seq=follower.next, cuts=cuts), body
            )
            follower.next += len(batch)
        return True
