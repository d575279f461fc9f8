"""A link: the control stream, bulk streams, HELLO, stamps and liveness (§3)."""

import asyncio
import math
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from . import codec, frames, limits, quic
from .errors import Fatal, clip
from .frames import Answer, Hello, Id, Map
from .tasks import Tasks, now
from .timing import Timing

_TICK = 0.1

type MakeHeader = Callable[[], Map | None]


class Host(Protocol):
    """What a link needs of its node."""

    max_body: int

    def trusts(self, peer: str) -> bool: ...
    def hello(self, peer: str) -> Hello: ...
    def serve(self, link: Link, header: Map, body: bytes, arrived: float) -> None: ...


class Waiter(Protocol):
    """A call that waits on a link."""

    def arriving(self) -> None: ...
    def answered(self, answer: Answer, body: bytes) -> None: ...
    def lost(self) -> None: ...


class Link:
    def __init__(self, connection: quic.Connection, host: Host) -> None:
        self.peer = connection.peer
        self.hello = Hello(version=0)  # the peer's newest
        self.stamp = 0  # the peer's newest
        self.progressed = -math.inf  # when a large body, or the peer's backlog, last moved (C4)
        self.timing = Timing()
        self.waiters: dict[tuple[Id, int], Waiter] = {}  # by ID and asker
        self.error: Exception | None = None  # why it is closed: Fatal under F4
        self.dialled = connection.quic_connection.configuration.is_client
        self.stranger = not self.dialled and not host.trusts(self.peer)
        self._connection, self._host = connection, host
        self._opened = self._spoke = now()
        self._took_in = -math.inf  # when the last frame of a call arrived
        self._greeted = asyncio.Event()  # also set once the link is closed
        self._control: StreamWriter | None = None
        self._streams: set[int] = set()  # those that are Wilco's
        self._bulk_slots = asyncio.Semaphore(limits.BULK_STREAMS)
        self._control_turn = asyncio.Lock()  # of the REQUESTs that wait for the control stream
        self._frames = 0
        self._tasks = Tasks()
        connection.stopped = self._stopped

    @property
    def max_body(self) -> int:
        """The largest body that the peer takes."""
        return (self.hello.limits and self.hello.limits.body) or limits.BODY

    @property
    def instance(self) -> int:
        """The number of the peer's process, or 0."""
        return self.hello.liveness.instance if self.hello.liveness else 0

    def made_at(self, stamp: int) -> float:
        """When one of our stamps was made."""
        return self._opened + stamp / 1000

    async def run(self) -> None:
        """Serve the link until it closes."""
        try:
            if self.dialled:
                self._spawn(self._open_control)
            self._spawn(self._accept_streams)
            self._spawn(self._watch)
            self.close(await asyncio.shield(self._connection.ended))
        finally:
            self.close("the node closed")
            await self._tasks.close()

    async def ready(self) -> None:
        """Wait for the peer's HELLO."""
        await self._greeted.wait()
        if self.error:
            raise self.error

    def close(self, why: str) -> None:
        self._fail(ConnectionError(why))
        self._connection.end(why)

    def send(self, header: Map, body: bytes = b"") -> None:
        if self.error or not self._control:
            return
        if len(body) > limits.INLINE:
            self._spawn(partial(self._send_bulk, lambda: header, body))
        else:
            self._control.write(codec.encode(header, body))
            self._spoke = now()

    def send_request(self, make: MakeHeader, body: bytes) -> asyncio.Task[None] | None:
        """Send a REQUEST whose header is made only at its turn, unless `make` gives none (C1, P5).

        One that has to wait gets a task. That of a large one ends when the peer has all of it.
        """
        if self.error or not self._control:
            return None
        if len(body) > limits.INLINE:
            return self._spawn(partial(self._send_bulk, make, body))
        if self._control_turn.locked() or self._connection.unsent(self._control) >= limits.UNSENT:
            return self._spawn(partial(self._send_queued, make, body, self._control))
        if header := make():
            self.send(header, body)
        return None

    def greet(self) -> None:
        self.send(replace(self._host.hello(self.peer), stamp=self._new_stamp()))

    def ping(self) -> None:
        padding = bytes(min(64, self.max_body))  # P2, F3
        self.send(frames.Ping(nonce=self._new_stamp() + 1, stamp=self._new_stamp()), padding)

    def _new_stamp(self) -> int:
        return int((now() - self._opened) * 1000)

    def _fail(self, error: Exception) -> None:
        if not self.error:
            self.error = error
            self._greeted.set()
            for waiter in list(self.waiters.values()):
                waiter.lost()

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Run a part of the link's work, whose failure closes the link (F4, L7)."""

        async def guarded() -> None:
            try:
                await work()
            except Fatal as breach:
                self.send(frames.Goaway(code=breach.code, message=clip(str(breach))))
                self._fail(breach)
                await asyncio.sleep(limits.LINGER)
                self.close(str(breach))
            except (OSError, EOFError) as error:
                self.close(str(error))
            except Exception:
                self.close("an internal error")
                raise

        return self._tasks.spawn(guarded())

    def _stopped(self, stream_id: int) -> None:
        if stream_id in self._streams:
            self.close("the peer reset a stream")

    async def _open_control(self) -> None:
        await self._serve_control(*await quic.propose(self._connection))

    async def _serve_control(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._control = writer
        self._streams.add(writer.get_extra_info("stream_id"))
        self.greet()
        if self.dialled:
            await quic.confirm(reader)
        await self._read(reader)
        if not self.error:
            self.close("the peer ended the control stream")

    async def _send_queued(self, make: MakeHeader, body: bytes, control: StreamWriter) -> None:
        async with self._control_turn:
            if not self.error:
                await self._connection.drain(control, limits.UNSENT)
            if not self.error and (header := make()):
                self.send(header, body)

    async def _send_bulk(self, make: MakeHeader, body: bytes) -> None:
        async with self._bulk_slots:
            if self.error or not (header := make()):
                return
            reader, writer = await quic.propose(self._connection)
            writer.write(codec.encode(header, body))
            writer.close()
            await quic.confirm(reader)
            if await reader.read(1):  # the peer closes its half when it has read ours (L6)
                raise Fatal("protocol", "the peer wrote to a bulk stream that it did not open")

    async def _accept_streams(self) -> None:
        while True:
            self._spawn(partial(self._accept, *await self._connection.streams.get()))

    async def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if not await quic.agree(reader, writer):
            return
        if not self._control and not self.dialled:
            await self._serve_control(reader, writer)
            return
        self._streams.add(stream_id := writer.get_extra_info("stream_id"))
        await self._greeted.wait()  # a bulk stream may overtake the HELLO
        await self._read(reader)
        self._streams.remove(stream_id)
        writer.close()

    async def _read(self, reader: StreamReader) -> None:
        while frame := await codec.read_header(reader, self._host.max_body):
            header, size = frame
            arrived = now()
            self._frames += 1
            if self.stranger and self._frames > limits.STRANGER_FRAMES:
                raise ConnectionError("a stranger sent too many frames")
            body = await self._read_body(reader, header, size)
            if not self.error:
                self._receive(header, body, arrived)

    async def _read_body(self, reader: StreamReader, header: Map, size: int) -> bytes:
        """Read a body, but keep it only if it has a use."""
        wanted = isinstance(header, frames.Request) and self._host.trusts(self.peer)
        if isinstance(header, Answer) and (waiter := self.waiters.get((header.id, header.asker))):
            wanted = True
            if size > limits.INLINE:  # the attempt is answered, however long the body takes (C4)
                waiter.arriving()
        pieces = []
        async for piece in codec.read_body(reader, size):
            if wanted:
                pieces.append(piece)
            if size > limits.INLINE:
                self.progressed = now()
            if len(piece) < size:
                self._reassure()
        return b"".join(pieces)

    def _take_in(self) -> None:
        """Note a whole frame of a call. One alone is no backlog."""
        if now() - self._took_in < limits.DEAD_AFTER:
            self._reassure()
        self._took_in = now()

    def _reassure(self) -> None:
        """Speak up, because the peer's PINGs may be stuck behind what it is sending (P4)."""
        if self._greeted.is_set() and now() - self._spoke >= limits.PROBE_AFTER:
            self.send(frames.Pong(stamp=self._new_stamp()))

    def _receive(self, header: Map, body: bytes, arrived: float) -> None:
        if isinstance(header, Hello | frames.Ping | frames.Pong):
            self.stamp = header.stamp
        match header:
            case Hello():
                self._receive_hello(header)
            case frames.Goaway(code="protocol" | "too_large"):
                self._fail(Fatal(header.code, f"the peer closed the link: {header.message}"))
                self.close(header.code)
            case frames.Goaway():
                pass  # its refusals or its close will follow
            case _ if not self._greeted.is_set():
                raise Fatal("protocol", f"{type(header).__name__.upper()} came before HELLO")
            case frames.Ping():
                self.send(frames.Pong(nonce=header.nonce, stamp=self._new_stamp()))
            case frames.Pong():
                if not header.nonce:
                    self.progressed = arrived
                elif (asked := self.made_at(header.nonce - 1)) <= arrived:
                    self.timing.sample(arrived - asked)
            case frames.Accepted() | frames.Chunk() | frames.Result():
                if waiter := self.waiters.get((header.id, header.asker)):
                    waiter.answered(header, body)
                self._take_in()
            case _:
                self._host.serve(self, header, body, arrived)
                self._take_in()

    def _receive_hello(self, hello: Hello) -> None:
        if hello.version != 1:
            raise Fatal("protocol", f"HELLO has version {hello.version}, not 1")
        if hello.requires:
            raise Fatal("protocol", f"HELLO requires the unknown feature {hello.requires[0]!r}")
        if self._greeted.is_set() and hello.ledger != self.hello.ledger:
            raise Fatal("protocol", "a second HELLO names another ledger")
        if self.dialled and not self._greeted.is_set():  # it answers our stream: a round trip
            self.timing.sample(now() - self._opened)
        self.hello = hello
        self._greeted.set()

    async def _watch(self) -> None:
        """Close the link if no HELLO comes, or if it falls silent (P3)."""
        wait = limits.STRANGER_SETUP_TIMEOUT if self.stranger else limits.SETUP_TIMEOUT
        async with asyncio.timeout(wait):
            await self._greeted.wait()
        while not self.error:
            await asyncio.sleep(_TICK)
            patience = limits.PROBE_AFTER if self.waiters else limits.IDLE_PROBE_AFTER
            if now() - self._connection.heard >= patience and not await self._probe():
                self.timing.fell_silent = self._connection.heard
                raise ConnectionError("the peer went silent")

    async def _probe(self) -> bool:
        # Counting probes, not time, keeps a pause of this process from condemning the peer.
        heard = self._connection.heard
        patience = self.timing.silence_limit(now()) - limits.PROBE_AFTER
        probes = round(patience / limits.PROBE_EVERY)
        idle_probes = max(probes, math.ceil(limits.IDLE_PATIENCE / patience * probes))
        sent, held = 0, False
        while sent < (probes if held else idle_probes):
            sent, held = sent + 1, held or bool(self.waiters)
            self.ping()
            await asyncio.sleep(patience / probes)
            if self._connection.heard != heard:
                return True
        return False
