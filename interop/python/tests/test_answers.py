"""A caller whose answers come late, out of order or twice. There is no network, and no waiting."""

import asyncio
import math

import pytest

from wilco import CallError, Identity, exchange, frames, hashes, limits
from wilco.address import Address
from wilco.call import Call
from wilco.frames import Attach, Cancel, Request
from wilco.plan import make_plan
from wilco.tasks import Tasks, now
from wilco.timing import Timing

ATTEMPT_TIMEOUT = limits.DEAD_AFTER + limits.PROBE_AFTER
PAUSE = limits.MAX_BACKOFF + ATTEMPT_TIMEOUT  # longer than any of the first waits between questions


class Link:
    max_body, stamp, progressed, error = limits.BODY, 0, -math.inf, None

    def __init__(self, questions, ledger, idempotent=True, former=b""):
        self.questions, self.waiters, self.timing = questions, {}, Timing()
        self.timing.sample(0)
        ops = [frames.Op(name="op", idempotent=idempotent)]
        self.hello = frames.Hello(version=1, ledger=ledger * 16, ops=ops, former=former)

    def send_request(self, make, body):
        self.send(make())

    def send(self, header, body=b""):
        if isinstance(header, frames.Question) and not self.error:
            self.questions.put_nowait(header)


class Peer:
    """The receiver of one call, played by the test."""

    def __init__(self):
        self.tasks, self.questions = Tasks(), asyncio.Queue()
        self.link = Link(self.questions, b"a")

    async def call(self, attempts=1, **options):
        """Start the call, and leave that many of its REQUESTs unanswered."""
        to = Address(Identity().peer, "127.0.0.1", 1, "ip4")
        plan = make_plan(to, "op", b"", 0, {"timeout": 40, **options})
        self.id = plan.request.id
        self.exchange = exchange.Exchange(plan, lambda _: asyncio.sleep(0, self.link), limits.BODY)
        self.tasks.spawn(self.exchange.run())
        for _ in range(attempts):
            await self.asked(Request)
        return Call(self.exchange, None, limits.BODY)

    async def asked(self, kind):
        question = await asyncio.wait_for(self.questions.get(), PAUSE)
        assert isinstance(question, kind)
        return question

    async def unasked(self, seconds=PAUSE):
        await asyncio.sleep(seconds)
        assert self.questions.empty()

    def cut(self, ledger=b"a", **hello):
        self.link.error = ConnectionError("cut by the test")
        self.link = Link(self.questions, ledger, **hello)
        self.exchange.lost()

    def accept(self, running=False):
        self.exchange.answered(frames.Accepted(id=self.id, running=running), b"")

    def chunk(self, seq, body, run=1):
        self.exchange.answered(frames.Chunk(id=self.id, run=run, seq=seq), body)

    def reply(self, body=b"", chunks=0, run=1):
        result = frames.Result(id=self.id, chunks=chunks, run=run if chunks else 0)
        self.exchange.answered(result, body)

    def fault(self, attempt, code, ran="no", **fields):
        fault = frames.Fault(code=code, ran=ran, **fields)
        self.exchange.answered(frames.Result(id=self.id, attempt=attempt, fault=fault), b"")


@pytest.fixture
async def peer(clock, monkeypatch):
    clock.skips_waits = True
    monkeypatch.setattr(exchange.random, "uniform", max)  # every back-off is the longest
    peer = Peer()
    yield peer
    await peer.tasks.close()


async def failure(call):
    with pytest.raises(CallError) as caught:
        await call.read()
    return caught.value.code, caught.value.ran


async def backing_off():
    await asyncio.sleep(ATTEMPT_TIMEOUT + limits.FIRST_BACKOFF / 2)


async def test_an_earlier_attempt_that_took_the_latests_place_is_retried(peer):
    call = await peer.call(attempts=2)
    peer.accept()
    peer.fault(1, "busy")
    await peer.asked(Request)
    peer.reply(b"done")
    assert await call.read() == b"done"


async def test_refusals_count_in_any_order(peer):
    call = await peer.call(attempts=2)
    peer.fault(2, "busy")
    peer.fault(1, "busy")
    await peer.asked(Request)
    peer.fault(3, "denied")
    assert await failure(call) == ("denied", "no")


async def test_an_acceptance_ends_the_back_off(peer):
    await peer.call()
    await backing_off()
    peer.accept()
    await peer.unasked()


async def test_a_refusal_lengthens_the_back_off(peer):
    await peer.call()
    await backing_off()
    peer.fault(1, "busy", retry_after=5000)
    await peer.unasked(4.9)
    await peer.asked(Request)


async def test_an_answer_may_be_queued_behind_other_frames(peer):
    await peer.call()
    for _ in range(5):
        peer.link.progressed = now()
        await peer.unasked(1)
    await peer.asked(Request)


async def test_gone_for_a_late_request_does_not_end_the_stream(peer):
    call = await peer.call(attempts=2)
    peer.chunk(0, b"a")
    assert await anext(call) == b"a"
    peer.fault(2, "gone", "yes")
    peer.chunk(1, b"b")  # was on its way, and so promises nothing
    assert (await peer.asked(Attach)).next == 2
    peer.reply(b"c", chunks=2)
    assert await call.read() == b"bc"


async def test_gone_is_final_only_for_the_chunk_that_is_lacking(peer):
    call = await peer.call()
    peer.chunk(0, b"a")
    peer.cut()
    await peer.asked(Attach)
    await peer.asked(Attach)
    peer.chunk(1, b"b")
    peer.fault(0, "gone", "yes")
    assert (await peer.asked(Attach)).next == 2
    peer.fault(0, "gone", "yes")
    assert await failure(call) == ("gone", "yes")


@pytest.mark.parametrize("code, ran", [("interrupted", "unknown"), ("denied", "yes")])
async def test_a_result_that_overtook_lost_chunks_is_not_the_last_word(peer, code, ran):
    call = await peer.call()
    peer.reply(chunks=1)
    peer.cut()
    await peer.asked(Attach)
    peer.fault(0, code, "unknown")
    assert await failure(call) == (code, ran)


async def test_a_result_does_not_end_another_runs_chunks(peer):
    call = await peer.call()
    peer.reply(b"old", chunks=1)
    peer.chunk(0, b"new ", run=2)
    peer.reply(b"end", chunks=1, run=2)
    assert await call.read() == b"new end"


async def test_a_cancel_never_passes_part_of_a_reply_for_the_whole(peer):
    call = await peer.call()
    peer.chunk(0, b"head")
    call.cancel()
    peer.reply(b"tail", chunks=1)
    assert await failure(call) == ("cancelled", "yes")


@pytest.mark.parametrize("answer", [(2, "gone", "yes"), (0, "not_found"), (1, "busy")])
async def test_another_questions_answer_does_not_settle_a_cancel(peer, answer):
    (await peer.call(attempts=2)).cancel()
    await peer.asked(Cancel)
    peer.fault(*answer)
    peer.cut()
    await peer.asked(Cancel)


async def test_a_cancel_does_not_wait_for_retry_after(peer):
    call = await peer.call(attempts=2)
    peer.fault(2, "busy", retry_after=30_000)
    peer.cut()
    await peer.unasked(1)
    call.cancel()
    await peer.asked(Cancel)


async def test_no_refusal_takes_back_a_chunk(peer):
    call = await peer.call(attempts=2)
    peer.chunk(0, b"a")
    peer.fault(2, "denied")
    assert await failure(call) == ("denied", "yes")


@pytest.mark.parametrize("said, ran", [("unknown", "yes"), ("no", "unknown")])
async def test_only_try_later_takes_back_a_start(peer, said, ran):
    call = await peer.call()
    peer.accept(running=True)
    peer.cut()
    await peer.asked(Attach)
    peer.fault(0, "busy", said, retry_after=50_000)
    assert await failure(call) == ("deadline", ran)


@pytest.mark.parametrize("code", ["denied", "cancelled"])
@pytest.mark.parametrize("ran", ["no", "unknown"])
async def test_a_new_ledger_cannot_say_what_a_key_did_under_the_old(peer, code, ran):
    call = await peer.call(key="k")
    peer.fault(1, "draining", ran)
    peer.cut(ledger=b"b")
    await peer.asked(Request)
    peer.fault(2, code)
    assert await failure(call) == (code, ran)


async def test_a_repeated_refusal_is_not_the_last(peer):
    call = await peer.call(key="k")
    peer.fault(1, "busy")
    await peer.asked(Request)
    peer.fault(2, "stale", "unknown")
    peer.fault(1, "busy", retry_after=50_000)
    assert await failure(call) == ("busy", "unknown")


@pytest.mark.parametrize("key, ran", [(None, "no"), ("k", "unknown")])
async def test_a_keys_refusal_proves_nothing_after_a_wait(peer, key, ran):
    call = await peer.call(key=key)
    peer.fault(1, "busy", retry_after=5000)
    await peer.unasked(1)
    call.cancel()
    assert await failure(call) == ("cancelled", ran)


async def test_a_call_gives_up_if_retry_after_outlasts_it_once_all_are_answered(peer):
    call = await peer.call(attempts=2, key="k")
    peer.fault(2, "busy", retry_after=50_000)
    assert peer.exchange.outcome is None
    peer.fault(1, "busy")
    assert await failure(call) == ("busy", "no")


async def test_the_attempt_timeout_doubles(peer):
    await peer.call(attempts=2)
    await peer.unasked(2 * ATTEMPT_TIMEOUT)
    await peer.asked(Request)


async def test_a_call_moves_only_if_each_attempt_that_may_have_run_was_idempotent(peer):
    call = await peer.call()
    for idempotent in False, True:
        peer.cut(idempotent=idempotent)
        await peer.asked(Request)
    peer.cut(ledger=b"b")
    assert await failure(call) == ("ledger_changed", "unknown")


async def test_a_call_follows_its_stream_to_a_renewed_ledger_under_the_old_id(peer):
    call = await peer.call()
    peer.chunk(0, b"a")
    assert await anext(call) == b"a"
    peer.cut(ledger=b"b", former=b"z" * 16 + b"a" * 16)
    assert (await peer.asked(Attach)).ledger == b"a" * 16
    peer.reply(b"b", chunks=1)
    assert await call.read() == b"b"


async def test_a_keys_attach_and_cancel_give_its_content(peer):
    call = await peer.call(key="k")
    body, meta = hashes.fingerprint("op", b""), hashes.meta_fingerprint(peer.id, {})
    peer.accept()
    peer.cut()
    assert (await peer.asked(Attach)).content == frames.Content(body=body, meta=meta)
    call.cancel()
    assert (await peer.asked(Cancel)).content == frames.Content(body=body, meta=meta)


async def test_no_later_refusal_takes_back_a_keys_try_later_that_may_have_run(peer):
    call = await peer.call(key="k")
    peer.fault(1, "busy", "unknown")
    await peer.asked(Request)
    peer.fault(2, "denied")
    assert await failure(call) == ("denied", "unknown")
