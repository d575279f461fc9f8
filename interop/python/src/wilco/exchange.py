"""The caller's side of one request: attempts, retries, ATTACH and CANCEL (§6)."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from . import frames, hashes, limits
from .address import Address
from .errors import RETRYABLE, CallError, Code, Fatal, Ran, clip
from .evidence import Evidence
from .frames import Answer, Fault, Forget, Question, Result
from .inbox import Inbox
from .link import Link
from .plan import Plan
from .steps import Step
from .tasks import millis, now

Connect = Callable[[Address], Awaitable[Link]]


class Exchange:
    """Answers change its state as they arrive; `run` decides what to send next."""

    def __init__(self, plan: Plan, connect: Connect, max_held: int) -> None:
        self.inbox = Inbox()
        self.outcome: bytes | CallError | None = None  # what follows the chunks
        self.degraded: str | None = None
        self.readable = asyncio.Event()
        self._plan, self._connect, self._max_held = plan, connect, max_held
        self._request = plan.request  # gains a ledger with the first link
        self._began = now()
        self._timeout = asyncio.timeout_at(None)
        self._deadline = self._due(limits.TIMEOUT)
        self._evidence = Evidence(plan.request.kind)
        self._changed = asyncio.Event()
        self._link: Link | None = None
        self._asks = 0  # a REQUEST that is still queued gives way to any later question
        self._patience = 1  # the multiple of the link's attempt timeout
        self._accepted = self._ever_accepted = False
        self._heard = False  # whether the latest question has been answered
        self._refusal: Fault | None = None  # of the latest question, if it may be retried
        self._not_before = 0.0
        self._asked_from: int | None = None  # the earliest chunk that an open question asks for
        self._result: tuple[Result, bytes] | None = None
        self._cancelling: str | None = None  # the reason, until the CANCEL is answered
        self._trouble = "no answer came"

    async def run(self) -> None:
        try:
            async with self._timeout:
                self._timeout.reschedule(self._deadline)
                step = self._plan.step
                await (self._take(step) if step else self._attempts())
        except TimeoutError:
            self._fail("deadline", f"time ran out: {self._trouble}")
        except Fatal as error:
            self._fail(error.code, str(error))

    def close(self) -> None:
        """Let go of the link once `run` has ended, or was cancelled before it began."""
        self._fail("closed", "the node closed")
        self._use(None)

    def cancel(self, reason: str) -> None:
        """End the call now. `run` goes on until the receiver has heard (C6)."""
        if self.outcome is None:
            self._fail("cancelled", reason)
            self.inbox = Inbox()
            if self._evidence.attempts:
                self._cancelling, self._not_before = clip(reason), 0.0
                self._send_cancel()

    def acknowledge(self) -> None:
        self.inbox.unacked = 0
        if self._link and self.inbox.run:
            ack = frames.Ack(id=self._request.id, run=self.inbox.run, next=self.inbox.read)
            self._link.send(ack)

    def error(self, fault: Fault, link: Link | None = None, preamble: str = "") -> CallError:
        call, ran = f"{self._request.op} at {self._plan.to}", self._evidence.ran(fault, link)
        if self._plan.step and fault.code == "conflict" and ran == "no":
            ran = "unknown"  # only an earlier run of the parent can have used the ID (H9)
        origin = fault.origin.code if fault.origin else None
        return CallError(call, fault.code, ran, preamble + fault.message, origin)

    # What to send

    def _over(self) -> bool:
        return self.outcome is not None and self._cancelling is None

    def _following(self) -> bool:
        """Whether a RESULT will come without another question."""
        return self._heard and not self._refusal and bool(self._link and not self._link.error)

    async def _take(self, step: Step) -> None:
        async with step.turn:
            if fault := step.obstacle():
                self._end(self.error(fault))
                return
            try:
                await self._attempts()
            finally:
                step.succeeded = isinstance(self.outcome, bytes)

    async def _attempts(self) -> None:
        failures = 0
        while not self._over():
            try:
                if not self._following():
                    await self._attempt()
                await self._until(lambda: self._refusal is not None)
            except OSError as error:
                self._trouble = str(error) or "no answer came"
                if self._heard and self._accepted:  # a healthy call lost its link: redial now
                    failures = 0
                    continue
            failures += 1
            if failures >= limits.ATTEMPTS and not self._ever_accepted and self.outcome is None:
                silence = Fault(code="unreachable", ran="unknown", message=self._trouble)
                preamble = f"gave up after {failures} attempts: "
                self._end(self.error(self._refusal or silence, preamble=preamble))
            await self._back_off(failures)

    async def _attempt(self) -> None:
        """Ask once, and wait for the first answer."""
        self._heard, self._refusal = False, None
        self._asks += 1
        link = await self._connect(self._plan.to)
        if self._over():
            return
        self._use(link)
        self._choose_ledger(link)
        if upload := self._ask(link):
            upload.add_done_callback(lambda _: self._changed.set())
            await self._until(lambda: self._heard or upload.done())
        await self._await_answer(link)

    async def _await_answer(self, link: Link) -> None:
        """The attempt timeout, which allows for frames that the answer may be behind (C4)."""
        timeout = self._patience * link.timing.attempt_timeout(now())
        due = now() + timeout
        while due > now():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await self._until(lambda: self._heard)
                    return
            due = link.progressed + timeout
        self._patience = min(2 * self._patience, limits.ATTEMPT_GROWTH)
        raise TimeoutError

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self._over() or condition()):
            if self._link and self._link.error:
                raise self._link.error
            self._changed.clear()
            await self._changed.wait()

    async def _back_off(self, failures: int) -> None:
        ceiling = min(limits.FIRST_BACKOFF * 2 ** min(failures - 1, 16), limits.MAX_BACKOFF)
        wake = now() + random.uniform(0, ceiling)
        while not (self._over() or self._following()):
            if (left := max(wake, self._not_before) - now()) <= 0:
                return
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._changed.wait()

    def _use(self, link: Link | None) -> None:
        """Take answers from this link only. The last link is remembered for ACKs."""
        key = self._request.id, self._request.asker
        if self._link:
            self._link.waiters.pop(key, None)
        if link is not self._link:
            self._asked_from = None
        if link:
            self._link, link.waiters[key] = link, self

    def _due(self, default: float) -> float:
        timeout = default if self._plan.timeout is None else self._plan.timeout
        return self._began + min(timeout, limits.MAX_TIMEOUT)

    def _choose_ledger(self, link: Link) -> None:
        """C2, and what the first HELLO says about the operation (C10)."""
        ledger = link.hello.ledger
        if not ledger:
            raise ConnectionError("the peer only makes calls")
        if ledger == self._request.ledger:
            return
        op = link.hello.op(self._request.op)
        repeatable = self._evidence.idempotent and op and op.idempotent and not self.inbox.read
        if self.outcome is not None or not (self._evidence.all_refused or repeatable):
            if self._request.ledger in frames.unpack(link.hello.former):
                return  # it was renewed, and may still have the record
            raise Fatal("ledger_changed", "the receiver lost its ledger: check whether it ran")
        if not self._request.ledger and op and op.timeout:
            self._deadline = self._due(op.timeout / 1000)
            self._timeout.reschedule(self._deadline)
        self._evidence.left_ledger()
        self._request, self._accepted = replace(self._request, ledger=ledger), False

    def _ask(self, link: Link) -> asyncio.Task[None] | None:
        if self._cancelling is not None:
            self._send_cancel()
        elif self._accepted or self.inbox.read:
            link.send(self._question(frames.Attach, next=self.inbox.next, run=self.inbox.run))
            self.acknowledge()
            if self._asked_from is None:
                self._asked_from = self.inbox.next
        else:
            return self._send_request(link)
        return None

    def _send_request(self, link: Link) -> asyncio.Task[None] | None:
        body, trace = self._plan.body, self._request.traceparent + self._request.tracestate
        sizes = ("body", len(body), link.max_body), ("trace", len(trace.encode()), limits.META)
        for part, size, limit in sizes:
            if size > limit:
                raise Fatal("too_large", f"a {part} of {size} bytes is over the limit of {limit}")
        return link.send_request(partial(self._header, link, self._asks), body)

    def _header(self, link: Link, ask: int) -> frames.Request | None:
        """Make the REQUEST that is about to be written, unless it is no longer wanted (C1)."""
        remaining = millis(self._deadline - now())
        if not remaining or self.outcome is not None or self._heard or ask != self._asks:
            return None
        self._evidence.sent(link, link.hello.op(self._request.op))
        self.inbox, self._result, self._asked_from = Inbox(), None, 0
        attempt = self._evidence.attempts
        return replace(self._request, remaining=remaining, attempt=attempt, stamp=link.stamp)

    def _send_cancel(self) -> None:
        if self._link:
            left, reason = millis(self._deadline - now()), self._cancelling
            kind = self._request.kind
            self._link.send(self._question(frames.Cancel, reason=reason, kind=kind, remaining=left))

    def _question(self, frame: Callable[..., Question], **fields: object) -> Question:
        request = self._request
        fields["content"] = self._content
        return frame(id=request.id, asker=request.asker, ledger=request.ledger, **fields)

    @cached_property
    def _content(self) -> frames.Content | None:
        keyed = self._request.kind == frames.KEY
        return hashes.content(self._request, self._plan.body) if keyed else None

    # What arrives

    def lost(self) -> None:
        self._changed.set()

    def arriving(self) -> None:
        self._heard = self._accepted = self._ever_accepted = True
        self._trouble = "the handler had not finished"
        self._changed.set()

    def answered(self, answer: Answer, body: bytes) -> None:
        self._changed.set()
        if self._over():
            return
        if isinstance(answer, Result) and answer.fault:
            if answer.fault.code in RETRYABLE:
                self._refused(answer.attempt, answer.fault)
                return
            if answer.fault.code == "gone" and self._moved_on(answer.attempt):
                self._heard, self._refusal, self._asked_from = True, answer.fault, None
                return
        self.arriving()
        if self._cancelling is not None:
            if isinstance(answer, Result):
                self._cancelling = None
                self._forget(answer, drop=False)
        elif isinstance(answer, frames.Accepted):
            self._refusal = None  # not so for a chunk, which the refusal may have overtaken
            if answer.running:
                self._evidence.started()
        elif self._belongs(answer):
            self._collect(answer, body)

    def _refused(self, attempt: int, fault: Fault) -> None:
        if fault.code == "not_found" and self.inbox.read:
            self._fail("interrupted", "the receiver lost the stream")
        self._evidence.refused(attempt, fault)
        self._not_before = max(self._not_before, now() + fault.retry_after / 1000)
        if self._not_before >= self._deadline and self._evidence.all_answered:
            self._end(self.error(fault, preamble="the wait for a retry outlasts the deadline: "))
        # A later attempt will get its own answer, unless that was an ACCEPTED: an earlier one may
        # since have taken its place at the receiver.
        if attempt in (0, self._evidence.attempts) or self._accepted:
            self._heard, self._accepted, self._refusal = True, False, fault
            self._trouble = f"{fault.code}: {fault.message}"

    def _moved_on(self, attempt: int) -> bool:
        """Whether a `gone` may be about chunks that the call has received or no longer wants."""
        if self._cancelling is not None:
            return attempt > 0
        return self.inbox.next > 0 and (attempt > 0 or self.inbox.next != self._asked_from)

    def _belongs(self, answer: frames.Chunk | Result) -> bool:
        """Make sure that the application sees one run only (S3)."""
        bare_error = isinstance(answer, Result) and answer.fault and not answer.run
        if answer.run != self.inbox.run and not bare_error:
            if self.inbox.read:
                self._fail("interrupted", "the handler started again mid-stream")
                return False
            self.inbox, self._result = Inbox(answer.run), None
        return True

    def _collect(self, answer: frames.Chunk | Result, body: bytes) -> None:
        if answer.run:
            self._evidence.streamed()
        if isinstance(answer, Result):
            self._result = answer, body
        else:
            self.inbox.add(answer, body)
            self.readable.set()
            if self.inbox.held > self._max_held:
                self._fail("too_large", f"over {self._max_held} bytes of the reply are unread")
        if self._result and self.inbox.next >= self._result[0].chunks:
            self._conclude(*self._result)

    def _conclude(self, result: Result, body: bytes) -> None:
        fault = result.fault
        if fault and fault.ran != "yes" and fault.code != "cancelled":
            self._evidence.refused(result.attempt, fault)
        self._forget(result, drop=result.attempt == self._evidence.attempts == 1)
        if not fault and self.inbox.next > result.chunks:
            self._fail("protocol", f"{self.inbox.next} chunks came, of {result.chunks}")
        self.degraded = result.meta.get(frames.DEGRADED)
        self._end(self.error(fault, self._link) if fault else body)

    def _forget(self, result: Result, drop: bool) -> None:
        """C7."""
        fault = result.fault
        recorded = not fault or fault.code == "cancelled" or fault.ran == "yes"
        unsettled = fault and fault.code in ("interrupted", "gone")
        if self._link and self._request.kind == frames.CALL and recorded and not unsettled:
            self._link.send(Forget(drop=result.id) if drop else Forget(bury=result.id))

    def _fail(self, code: Code, message: str) -> None:
        """End the call for a reason of our own, unless it has ended."""
        ran: Ran = "yes" if code == "interrupted" else "unknown"
        self._end(self.error(Fault(code=code, ran=ran, message=message)))

    def _end(self, outcome: bytes | CallError) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.readable.set()
            self._changed.set()
