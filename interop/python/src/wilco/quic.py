"""Authenticated QUIC connections, and the two lines that start a stream (libp2p.md)."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import NetworkAddress, QuicConnection
from aioquic.quic.packet import QuicProtocolVersion

from .address import Address
from .errors import Fatal
from .identity import Identity, verify

_MULTISTREAM = b"\x13/multistream/1.0.0\n"
_WILCO = b"\x09/wilco/1\n"
_NA = b"\x03na\n"
_MAX_MESSAGE = 1024
_MAX_PROPOSALS = 16
_AGREE_TIMEOUT = 10.0

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Connection(QuicConnectionProtocol):
    """A connection that passes on no stream until the peer has proved who it is."""

    def __init__(self, quic: QuicConnection, on_proof: Callable[[Connection], None]) -> None:
        super().__init__(quic, lambda reader, writer: self.streams.put_nowait((reader, writer)))
        self.peer = ""
        self.heard = self._loop.time()
        self.streams: asyncio.Queue[Stream] = asyncio.Queue()  # bounded by QUIC's stream limit
        self.stopped: Callable[[int], None] = lambda stream_id: None
        self.ended: asyncio.Future[str] = self._loop.create_future()
        self._on_proof = on_proof
        self._transmitted = asyncio.Event()

    def unsent(self, writer: asyncio.StreamWriter) -> int:
        """Count the bytes that wait in an open stream's buffer, which aioquic does not bound."""
        sender = self._quic._streams[writer.get_extra_info("stream_id")].sender
        return sender._buffer_stop - sender.highest_offset

    async def drain(self, writer: asyncio.StreamWriter, size: int) -> None:
        """Wait until fewer than `size` bytes are unsent."""
        while self.unsent(writer) >= size:
            self._transmitted.clear()
            await self._transmitted.wait()

    def transmit(self) -> None:
        super().transmit()
        self._transmitted.set()

    def end(self, why: str) -> None:
        """Send what is waiting, as far as congestion control allows, and close."""
        if self.ended.done():
            return
        self.ended.set_result(why)
        self.transmit()
        self.close()
        if self._timer:
            self._timer.cancel()
        self._connection_terminated_handler()
        if self._quic.configuration.is_client and self._transport:
            self._transport.close()

    def datagram_received(self, data: bytes | str, addr: NetworkAddress) -> None:
        super().datagram_received(data, addr)
        if self._quic.is_closing():  # aioquic's own event comes only after three timeouts
            self._loop.call_soon(self.end, "the peer closed the connection")

    def error_received(self, exc: Exception) -> None:
        if not self.peer:
            self.end(str(exc))

    def quic_event_received(self, event: events.QuicEvent) -> None:
        if self.ended.done():
            return
        match event:
            case events.HandshakeCompleted():
                try:
                    self.peer = verify(event.peer_certificates)
                except ValueError as error:
                    self.end(str(error))
                else:
                    self._on_proof(self)
            case events.ConnectionTerminated():
                self.end(f"the connection ended: {event.reason_phrase}")
            case events.StreamDataReceived():
                self.heard = self._loop.time()
            case events.StopSendingReceived() | events.StreamReset():
                self.stopped(event.stream_id)
        if self.peer:
            super().quic_event_received(event)


def configure(identity: Identity) -> QuicConfiguration:
    certificate, key = identity.certify()
    return QuicConfiguration(
        alpn_protocols=["libp2p"],
        certificate=certificate,
        private_key=key,
        migrate_to_preferred_address=False,
        supported_versions=[QuicProtocolVersion.VERSION_1],
        verify_mode=ssl.CERT_NONE,  # turns off the CA check only: CertificateVerify stays on
    )


async def listen(
    config: QuicConfiguration, host: str, port: int, on_proof: Callable[[Connection], None]
) -> tuple[QuicServer, tuple[str, int]]:
    def accept(quic: QuicConnection, **_: Any) -> Connection:
        _ask_for_certificate(quic)
        return Connection(quic, on_proof)

    transport, server = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: QuicServer(configuration=replace(config, is_client=False), create_protocol=accept),
        local_addr=(host, port),
    )
    return server, transport.get_extra_info("sockname")[:2]


def _ask_for_certificate(quic: QuicConnection) -> None:
    """aioquic has no setting for Q2, and makes its TLS context only when the first packet comes."""
    initialize = quic._initialize

    def initialize_and_ask(peer_cid: bytes) -> None:
        initialize(peer_cid)
        quic.tls._request_client_certificate = True

    quic._initialize = initialize_and_ask  # type: ignore[method-assign]


async def dial(config: QuicConfiguration, to: Address) -> Connection:
    """Connect to the peer, or raise OSError, or Fatal if another peer answers (Q5)."""
    loop = asyncio.get_running_loop()
    proved = loop.create_future()
    transport, connection = await loop.create_datagram_endpoint(
        lambda: Connection(QuicConnection(configuration=config), proved.set_result),
        remote_addr=(to.host, to.port),
        family={"4": socket.AF_INET, "6": socket.AF_INET6}.get(to.scheme[-1], socket.AF_UNSPEC),
    )
    try:
        connection.connect(transport.get_extra_info("peername"))
        await asyncio.wait([proved, connection.ended], return_when=asyncio.FIRST_COMPLETED)
        if not connection.peer:
            raise ConnectionError(connection.ended.result())
        if connection.peer != to.peer:
            raise Fatal("wrong_peer", f"the address is held by {connection.peer}")
    except BaseException:
        connection.end("the dial failed")
        raise
    return connection


async def propose(connection: Connection) -> Stream:
    """Open a Wilco stream. Frames may be written at once (M2), and read after `confirm`."""
    reader, writer = await connection.create_stream()
    writer.write(_MULTISTREAM + _WILCO)
    return reader, writer


async def confirm(reader: asyncio.StreamReader) -> None:
    if await _message(reader) != _MULTISTREAM or await _message(reader) != _WILCO:
        raise Fatal("protocol", "the peer does not speak /wilco/1")


async def agree(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    """Answer the opener of a stream. Reset it unless it turns out to be Wilco's (M1, M3, M4)."""
    with suppress(OSError, EOFError):
        async with asyncio.timeout(_AGREE_TIMEOUT):
            if writer.can_write_eof():  # else it is unidirectional
                await _negotiate(reader, writer)
                return True
    writer.transport.abort()
    return False


async def _negotiate(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(_MULTISTREAM)
    if await _message(reader) == _MULTISTREAM:
        for _ in range(_MAX_PROPOSALS):
            if await _message(reader) == _WILCO:
                writer.write(_WILCO)
                return
            writer.write(_NA)
    raise ConnectionError("the opener does not speak /wilco/1")


async def _message(reader: asyncio.StreamReader) -> bytes:
    """Read one message, with its length."""
    prefix = await reader.readexactly(1)
    size = prefix[0]
    if size & 0x80:
        prefix += await reader.readexactly(1)
        size = size & 0x7F | prefix[1] << 7
    if size > _MAX_MESSAGE:
        raise ConnectionError(f"a multistream message is over {_MAX_MESSAGE} bytes")
    return prefix + await reader.readexactly(size)
