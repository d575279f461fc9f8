"""A node: one identity, its links, and both roles."""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Self, Unpack

from aioquic.asyncio.server import QuicServer

from . import frames, limits, quic
from .address import Address
from .call import Call
from .dialler import Dialler
from .exchange import Exchange
from .identity import Identity, parse_peer
from .ledger import Ledger
from .link import Link
from .plan import Options, check_op, make_plan
from .receiver import Handler, Receiver
from .tasks import Tasks, millis


class Node:
    """Makes calls, and serves the peers in `allow`. Use it in `async with`, or `close` it.

    The ledger is in memory: it keeps at most `max_records` requests, each until `grace` seconds
    after its deadline or until its caller is done with it, and is lost with the process.
    """

    def __init__(
        self,
        identity: Identity | None = None,
        *,
        allow: Iterable[str] = (),
        max_body: int = limits.BODY,
        max_records: int = limits.RECORDS,
        grace: float = limits.GRACE,
    ) -> None:
        for name, value in ("max_body", max_body), ("max_records", max_records), ("grace", grace):
            if not value > 0:
                raise ValueError(f"{name} is {value}, but must be positive")
        identity = identity or Identity()
        self.peer = identity.peer
        self._config = quic.configure(identity)
        self._tasks = Tasks()
        self._ledger = Ledger(max_records, grace)
        allowed = frozenset(map(parse_peer, allow))
        self._receiver = Receiver(allowed, self._ledger, max_body, self._tasks)
        self._servers: list[QuicServer] = []
        self._links: dict[Link, asyncio.Task[None]] = {}
        self._diallers: dict[Address, Dialler] = {}
        self._askers = itertools.count()
        self._closed = False

    async def listen(self, host: str = "127.0.0.1", port: int = 0) -> Address:
        """Accept links on a UDP port, by default a free one, and return the address."""
        self._check_open()
        self._receiver.listening = True
        server, (host, port) = await quic.listen(self._config, host, port, self._accept)
        self._servers.append(server)
        return Address(self.peer, host, port, "ip6" if ":" in host else "ip4")

    def handler(
        self, op: str, *, timeout: float = 0, idempotent: bool = False
    ) -> Callable[[Handler], Handler]:
        """Decorate the handler of an operation. It must not block the event loop.

        `timeout` is for callers that set none. `idempotent` lets them run it again after this
        node has restarted.
        """
        check_op(op)
        if op in self._receiver.handlers or op.startswith("wilco."):
            raise ValueError(f"the operation {op!r} is taken or reserved")
        advertised = frames.Op(name=op, timeout=millis(timeout), idempotent=idempotent)

        def register(handler: Handler) -> Handler:
            self._receiver.handlers[op] = advertised, handler
            for link in self._links:
                link.greet()  # L4
            return handler

        return register

    async def call(
        self, to: Address | str, op: str, body: bytes = b"", **options: Unpack[Options]
    ) -> bytes:
        """Return the whole reply, or raise CallError. Cancelling the task cancels the call."""
        async with self.stream(to, op, body, **options) as call:
            return await call.read()

    def stream(
        self, to: Address | str, op: str, body: bytes = b"", **options: Unpack[Options]
    ) -> Call:
        """Start a call whose reply is read piece by piece."""
        self._check_open()
        max_body = self._receiver.max_body
        plan = make_plan(to, op, body, next(self._askers), options)
        exchange = Exchange(plan, self._connect, 4 * max(max_body, limits.BODY))
        task = self._tasks.spawn(exchange.run())
        task.add_done_callback(lambda _: exchange.close())
        if parent := options.get("parent"):  # H4
            parent.on_stop.add(exchange.cancel)
            task.add_done_callback(lambda _: parent.on_stop.discard(exchange.cancel))
            if parent.stopped:
                exchange.cancel(parent.reason)
        return Call(exchange, parent, max_body)

    async def close(self) -> None:
        """Close every link, fail every call with `closed`, and cancel and await every handler."""
        self._closed = True
        for link in self._links:  # first, so that no caller is told of the handlers' end
            link.close("the node closed")
        while self._servers:
            self._servers.pop().close()
        await self._tasks.close()
        await asyncio.gather(*self._links.values())
        self._ledger.clear()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("the node is closed")

    def _accept(self, connection: quic.Connection) -> None:
        strangers = sum(link.stranger for link in self._links)
        if self._receiver.trusts(connection.peer) or strangers < limits.STRANGER_LINKS:
            self._adopt(connection)
        else:
            connection.end("too many strangers")

    def _adopt(self, connection: quic.Connection) -> Link:
        link = Link(connection, self._receiver)
        self._links[link] = asyncio.create_task(link.run())
        self._links[link].add_done_callback(lambda _: self._links.pop(link))
        return link

    async def _connect(self, to: Address) -> Link:
        if to not in self._diallers:
            self._diallers = {at: old for at, old in self._diallers.items() if not old.expired}
            self._diallers[to] = Dialler(partial(self._dial, to), self._tasks)
        return await self._diallers[to].connect()

    async def _dial(self, to: Address) -> Link:
        async with asyncio.timeout(limits.SETUP_TIMEOUT):
            link = self._adopt(await quic.dial(self._config, to))
            try:
                await link.ready()
            except asyncio.CancelledError:
                link.close("the dial was given up")
                raise
        return link
