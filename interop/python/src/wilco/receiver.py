"""The receiver: what each question does to a record, and running handlers (§5)."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from . import frames, hashes, limits
from .errors import CallError, Code, Failed, Ran, TryLater, clip
from .frames import Fault, Hello, Map, Question, Result
from .ledger import Ledger
from .link import Link
from .record import Follower, Record
from .request import Request
from .tasks import Tasks, millis, now

Handler = Callable[[Request], Awaitable[bytes | None]]

_log = logging.getLogger("wilco")
_CANCELLED_IN_TIME = Fault(code="cancelled", ran="no", message="cancelled before it started")


class _Refusal(Exception):
    def __init__(self, code: Code, message: str, ran: Ran | None = None) -> None:
        """Without `ran`, R19 decides it."""
        super().__init__(message)
        self.code, self.ran = code, ran


class Receiver:
    def __init__(self, allow: frozenset[str], ledger: Ledger, max_body: int, tasks: Tasks) -> None:
        self.listening = False
        self.handlers: dict[str, tuple[frames.Op, Handler]] = {}
        self.max_body = max_body
        self._allow, self._ledger, self._tasks = allow, ledger, tasks
        self._instance = secrets.randbelow(2**32) + 1  # P3

    def trusts(self, peer: str) -> bool:
        return peer in self._allow

    def hello(self, peer: str) -> Hello:
        return Hello(
            version=1,
            ledger=self._ledger.id if self.listening or self._allow else None,  # L5
            limits=frames.Limits(body=self.max_body),
            liveness=frames.Liveness(instance=self._instance),
            retention=frames.Retention(grace=millis(self._ledger.grace)),
            trusted=self.trusts(peer),
            ops=[op for op, _ in self.handlers.values() if self.trusts(peer)],
        )

    def serve(self, link: Link, header: Map, body: bytes, arrived: float) -> None:
        if isinstance(header, Question):
            record = self._ledger.find(link.peer, header.id)
            try:
                self._ask(link, header, record, body, arrived)
            except _Refusal as refusal:
                ran = refusal.ran or self._ran(link, header, record, refusal.code)
                fault = Fault(code=refusal.code, ran=ran, message=clip(str(refusal)))
                Follower(link, header).fail(fault)
        elif isinstance(header, frames.Forget):
            self._ledger.forget(link.peer, header)
        elif isinstance(header, frames.Ack) and (record := self._ledger.find(link.peer, header.id)):
            record.acknowledge(header)

    def _ran(self, link: Link, question: Question, record: Record | None, code: Code) -> Ran:
        """What a refusal proves (R19)."""
        if not isinstance(question, frames.Request):
            return "no" if code == "not_found" else "unknown"
        looked = self.trusts(link.peer) and (not record or code == "conflict")
        return "no" if looked or question.kind != frames.KEY else "unknown"

    def _ask(
        self, link: Link, question: Question, record: Record | None, body: bytes, arrived: float
    ) -> None:
        if not self.trusts(link.peer):
            raise _Refusal("denied", f"{link.peer} is not in the receiver's allow list")
        if question.ledger != self._ledger.id:
            raise _Refusal("ledger_changed", "the receiver has lost that ledger", "unknown")
        if isinstance(question, frames.Request):
            self._check(link, question, arrived)
            self._request(link, question, record, body, arrived)
            return
        if record and question.content:
            _compare(record.content, question.content)
        if isinstance(question, frames.Cancel) and (record or question.remaining):
            self._cancel(link, question, record, arrived)
        elif record:
            record.answer(link, question)
        else:
            raise _Refusal("not_found", "there is no record of the request")

    def _check(self, link: Link, request: frames.Request, arrived: float) -> None:
        if request.op not in self.handlers:
            raise _Refusal("unknown_operation", f"there is no operation {request.op!r}")
        if not 0 <= arrived - link.made_at(request.stamp) <= self._ledger.grace:
            link.ping()
            raise _Refusal("stale", "the request's stamp is too old, or not ours")
        if not request.hops:
            raise _Refusal("hop_limit", "the chain of calls is too long")
        if len(request.path) > limits.PATH:
            raise _Refusal("bad_request", f"a path of {len(request.path)} is over {limits.PATH}")
        meta = sum(len((key + value).encode()) for key, value in request.meta.items())
        if meta > limits.META:
            raise _Refusal("too_large", f"metadata of {meta} bytes is over {limits.META}")

    def _request(
        self, link: Link, request: frames.Request, record: Record | None, body: bytes, at: float
    ) -> None:
        content = hashes.content(request, body)
        deadline = _deadline(request, at)
        if record:
            _compare(record.content, content)
            self._ledger.keep(record, deadline)
            record.answer(link, request)
            return
        if deadline <= now():
            raise _Refusal("deadline", "no time was left to start it")
        record = self._claim(link, request, deadline, len(body))
        record.content = content
        record.answer(link, request, first=True)
        running = Request(record, request, body, deadline, self.max_body)
        self._tasks.spawn(self._run(record, running), eager=True)  # so no record is ever queued

    def _cancel(self, link: Link, cancel: frames.Cancel, record: Record | None, at: float) -> None:
        record = record or self._claim(link, cancel, _deadline(cancel, at), 0)
        running = record.stop
        record.answer(link, cancel, first=not running)
        if running:
            running(clip(cancel.reason))
        elif not record.result:
            self._finish(record, Result(id=record.id, fault=_CANCELLED_IN_TIME))

    def _claim(
        self, link: Link, first: frames.Request | frames.Cancel, deadline: float, size: int
    ) -> Record:
        if not self._ledger.has_room(link.peer, size):
            raise _Refusal("busy", "the receiver's ledger is full")
        record = Record(link.peer, first, self.max_body)
        self._ledger.add(record, deadline, size)
        return record

    async def _run(self, record: Record, request: Request) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        request.on_stop.add(task.cancel)
        record.stop = partial(request._stop, "cancelled")
        announce = loop.call_later(limits.ACCEPT_AFTER, record.announce)
        expire = loop.call_later(request.remaining, request._stop, "deadline", "time ran out")
        fault, reply = None, b""
        try:
            value = await self.handlers[request.op][1](request)
            request._check_size(whole := bytes(memoryview(value or b"")))
            reply = whole
        except (Exception, asyncio.CancelledError) as error:
            fault = _fault(error, request, streamed=record.outbox.count > 0)
        announce.cancel()
        expire.cancel()
        meta = {} if request.degraded is None else {frames.DEGRADED: clip(request.degraded)}
        self._finish(record, Result(id=record.id, fault=fault, meta=meta), reply)

    def _finish(self, record: Record, result: Result, reply: bytes = b"") -> None:
        record.finish(result, reply)
        if result.fault and result.fault.code == "busy":
            self._ledger.remove(record)  # a refusal is not recorded (R7)
        else:
            self._ledger.settle(record)


def _compare(recorded: frames.Content, asked: frames.Content) -> None:
    """Refuse a question that is about another request than the record's (R4)."""
    if recorded.body and asked.body and recorded.body != asked.body:
        raise _Refusal("conflict", "the ID or key belongs to another operation or body")
    if recorded.meta and asked.meta and recorded.meta != asked.meta:
        raise _Refusal("conflict", "the key was used with other metadata", "unknown")


def _deadline(question: frames.Request | frames.Cancel, arrived: float) -> float:
    return arrived + min(question.remaining / 1000, limits.MAX_TIMEOUT)


def _fault(error: BaseException, request: Request, streamed: bool) -> Fault:
    """Turn a handler's exception into what its caller is told (R7, R10, R16, R19, R21)."""
    if request.stopped:
        return Fault(code=request.stopped, ran="yes", message=request.reason)
    match error:
        case TryLater() if not streamed:
            after = millis(min(error.seconds, limits.MAX_TIMEOUT))
            ran: Ran = "unknown" if request._steps.begun else "no"
            return Fault(code="busy", ran=ran, message=str(error), retry_after=after)
        case TryLater():
            return Fault(code="failed", ran="yes", message="the handler gave up mid-stream")
        case Failed():
            return Fault(code=error.code, ran="yes", message=clip(str(error)))
        case CallError():
            origin = frames.Origin(code=error.origin or error.code)
            return Fault(code="failed", ran="yes", message="a child call failed", origin=origin)
        case asyncio.CancelledError():
            return Fault(code="failed", ran="yes", message="the receiver stopped the handler")
    _log.error("the handler of %r crashed", request.op, exc_info=error)
    return Fault(code="panic", ran="yes", message="the handler crashed: see the receiver's log")
