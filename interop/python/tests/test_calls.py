"""Two or three nodes on real QUIC. The conformance runner covers peers that misbehave."""

import asyncio
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from wilco import CallError, Failed, Identity, Node, TryLater, frames, limits, quic


class Blocked:
    """A handler that waits to be released."""

    def __init__(self, node):
        self.requests, self.release = asyncio.Queue(), asyncio.Event()
        self.stopped = asyncio.Event()
        node.handler("block")(self.handle)

    async def handle(self, request):
        self.requests.put_nowait(request)
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            self.stopped.set()
            raise
        return request.body


async def failure(call):
    with pytest.raises(CallError) as caught:
        await call
    return caught.value.code, caught.value.ran


def cut(node):
    for link in node._links:
        link.close("cut by the test")


def test_the_readme_example_runs():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    command = [sys.executable, "-X", "dev", "-c", example]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout == "b'hello, world'\n"
    assert "Warning" not in done.stderr and "Traceback" not in done.stderr


async def test_calls_of_every_size_share_a_link(caller, to):
    sizes = [0, 1, limits.INLINE, *[limits.INLINE + 1] * 40, limits.MIB]
    bodies = [random.Random(seed).randbytes(size) for seed, size in enumerate(sizes)]
    assert await asyncio.gather(*(caller.call(to, "echo", body) for body in bodies)) == bodies


@pytest.mark.parametrize(
    "error, code",
    [(Failed("no"), "failed"), (Failed("?", "bad_request"), "bad_request"), (KeyError(), "panic")],
)
async def test_a_handlers_error_ran(caller, receiver, to, error, code):
    @receiver.handler("raise")
    async def handler(request):
        raise error

    assert await failure(caller.call(to, "raise")) == (code, "yes")


async def test_a_refusal_did_not_run(caller, to):
    assert await failure(caller.call(to, "missing")) == ("unknown_operation", "no")
    assert await failure(caller.call(to, "echo", bytes(limits.BODY + 1))) == ("too_large", "no")
    async with Node() as stranger:
        assert await failure(stranger.call(to, "echo")) == ("denied", "no")


async def test_try_later_runs_the_handler_again(caller, receiver, to):
    runs = []

    @receiver.handler("shy")
    async def shy(request):
        runs.append(request.id)
        if len(runs) < 3:
            raise TryLater(0.01)
        return b"at last"

    assert await caller.call(to, "shy") == b"at last"
    assert runs == runs[:1] * 3


async def test_a_key_runs_once_and_belongs_to_one_body(caller, receiver, to):
    blocked = Blocked(receiver)
    calls = [caller.stream(to, "block", b"x", key="k") for _ in range(3)]
    await blocked.requests.get()
    blocked.release.set()
    assert [await call.read() for call in calls] == [b"x"] * 3
    assert await caller.call(to, "block", b"x", key="k") == b"x"
    assert await failure(caller.call(to, "block", b"y", key="k")) == ("conflict", "no")
    assert blocked.requests.empty()


async def test_a_call_outlives_its_link(caller, receiver, to):
    blocked = Blocked(receiver)
    call = caller.stream(to, "block", b"x")
    await blocked.requests.get()
    cut(receiver)
    blocked.release.set()
    assert await call.read() == b"x"
    assert blocked.requests.empty()


async def test_a_restarted_receiver_is_ledger_changed(caller):
    identity = Identity()
    async with Node(identity, allow=[caller.peer]) as first:
        blocked, to = Blocked(first), await first.listen()
        call = caller.stream(to, "block")
        await blocked.requests.get()
    async with Node(identity, allow=[caller.peer]) as second:
        blocked = Blocked(second)
        await second.listen(to.host, to.port)
        assert await failure(call.read()) == ("ledger_changed", "unknown")
        assert blocked.requests.empty()


async def test_the_deadline_stops_both_ends(caller, receiver, to):
    blocked = Blocked(receiver)
    await caller.call(to, "echo")
    code, ran = await failure(caller.call(to, "block", timeout=1))
    await blocked.stopped.wait()
    assert code == blocked.requests.get_nowait().stopped == "deadline"
    assert ran != "no"


async def test_a_slow_reader_holds_the_handler_back_and_survives_a_cut(caller, receiver, to):
    chunks = [bytes([i]) * 50_000 for i in range(100)]
    written, full = [], asyncio.Event()

    @receiver.handler("stream")
    async def stream(request):
        for chunk in chunks:
            await request.write(chunk)
            written.append(chunk)
            if len(written) * len(chunk) >= limits.WINDOW:
                full.set()
        return b"end"

    async with caller.stream(to, "stream") as call:
        first = await anext(call)
        await full.wait()
        await caller.call(to, "echo")
        assert len(written) == limits.WINDOW // 50_000 + 1
        cut(caller)
        assert [first, *[piece async for piece in call]] == [*chunks, b"end"]
    assert written == chunks


async def test_a_chain_carries_deadline_trace_and_cancel(caller, receiver, to):
    async with Node(allow=[receiver.peer]) as last:
        blocked, onward = Blocked(last), await last.listen()

        @receiver.handler("forward")
        async def forward(request):
            return await receiver.call(onward, "block", parent=request)

        trace = "00-" + "ab" * 16
        call = caller.call(to, "forward", timeout=100, traceparent=f"{trace}-{'cd' * 8}-01")
        task = asyncio.create_task(call)
        child = await blocked.requests.get()
        assert child.hops == 15 and child.traceparent.startswith(trace)
        assert 20 < child.remaining <= 80.01
        task.cancel("enough")
        await blocked.stopped.wait()
        assert (child.stopped, child.reason) == ("cancelled", "enough")


@pytest.mark.parametrize("version, joined", [("00", False), ("01", True)])
async def test_only_a_later_traceparent_may_have_more_fields(caller, receiver, to, version, joined):
    async with Node(allow=[receiver.peer]) as last:
        blocked, onward = Blocked(last), await last.listen()
        receiver.handler("forward")(lambda request: receiver.call(onward, "block", parent=request))
        caller.stream(to, "forward", traceparent=f"{version}-{'ab' * 16}-{'cd' * 8}-01-more")
        assert ("ab" * 16 in (await blocked.requests.get()).traceparent) == joined


async def test_of_several_calls_with_one_step_name_at_once_one_succeeds(caller, receiver, to):
    async with Node(allow=[receiver.peer]) as bank:
        blocked, at = Blocked(bank), await bank.listen()
        blocked.release.set()

        @receiver.handler("pay")
        async def pay(request):
            steps = [receiver.stream(at, "block", b"x", parent=request, step="s") for _ in range(3)]
            assert [await failure(step.read()) for step in steps[1:]] == [("conflict", "yes")] * 2
            return await steps[0].read()

        assert await caller.call(to, "pay") == b"x"
        assert blocked.requests.qsize() == 1


async def test_a_ping_fits_a_small_body_limit(caller):
    async with Node(allow=[caller.peer], max_body=8) as receiver:
        blocked, to = Blocked(receiver), await receiver.listen()
        call = caller.stream(to, "block", b"x")
        await blocked.requests.get()
        (await caller._connect(to)).ping()
        assert await failure(caller.call(to, "missing")) == ("unknown_operation", "no")
        blocked.release.set()
        assert await call.read() == b"x"


@pytest.mark.parametrize(
    "frame, count, pongs",
    [
        (frames.Forget(), 10, 2),
        (frames.Accepted(id=b"x" * 16), 10, 2),
        (frames.Forget(), 1, 0),
        (frames.Pong(), 10, 0),
    ],
)
async def test_only_a_run_of_a_calls_frames_draws_pongs(caller, to, frame, count, pongs):
    link = await caller._connect(to)
    received = []
    link._receive = lambda header, *_: received.append(header)
    await asyncio.sleep(limits.PROBE_AFTER)
    for _ in range(count):
        link.send(frame)
        await asyncio.sleep(limits.PROBE_AFTER / 6)
    assert [(type(header), header.nonce) for header in received] == [(frames.Pong, 0)] * pongs


async def test_a_degraded_mark_travels_up_a_chain(caller, receiver, to):
    async with Node(allow=[receiver.peer]) as last:
        onward = await last.listen()

        @last.handler("cached")
        async def cached(request):
            request.degraded = "cached"

        @receiver.handler("forward")
        async def forward(request):
            return await receiver.call(onward, "cached", parent=request)

        call = caller.stream(to, "forward")
        assert (await call.read(), call.degraded) == (b"", "cached")


async def test_closing_fails_calls_whether_sent_or_not(caller, receiver, to):
    blocked = Blocked(receiver)
    sent = caller.stream(to, "block")
    await blocked.requests.get()
    unsent = caller.stream(to, "block")
    await caller.close()
    assert await failure(sent.read()) in [("closed", "yes"), ("closed", "unknown")]
    assert await failure(unsent.read()) == ("closed", "no")


async def test_closing_ends_a_link_that_has_had_no_hello(receiver, to):
    connection = await quic.dial(quic.configure(Identity()), to)
    reader, writer = await quic.propose(connection)
    await quic.confirm(reader)
    async with asyncio.timeout(limits.IDLE_PROBE_AFTER):
        await receiver.close()
        await connection.ended
    writer.close()


async def test_a_new_handler_is_advertised_on_open_links(caller, receiver, to):
    await caller.call(to, "echo")
    receiver.handler("brief", timeout=7)(lambda request: asyncio.sleep(0))
    await caller.call(to, "echo")
    assert (await caller._connect(to)).hello.op("brief").timeout == 7000


@pytest.mark.parametrize("count, kept", [(4, True), (40, False)])
async def test_a_keyed_stream_is_replayed_only_while_it_fits_the_body_limit(caller, count, kept):
    chunks = [bytes([i]) * 100_000 for i in range(count)]
    async with Node(allow=[caller.peer], max_body=400_000) as receiver:
        to = await receiver.listen()

        @receiver.handler("stream")
        async def stream(request):
            for chunk in chunks:
                await request.write(chunk)

        assert await caller.call(to, "stream", key="k") == b"".join(chunks)
        again = caller.stream(to, "stream", key="k")
        if kept:
            assert [piece async for piece in again] == chunks
        else:
            assert await failure(again.read()) == ("gone", "yes")
