import asyncio
from dataclasses import replace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from vectors import each

from wilco import Address, CallError, Identity, Node, quic
from wilco.identity import verify

VICTIM = Identity()


@each("identity", "peers")
def test_a_seed_gives_its_peer_id(vector):
    assert Identity(bytes.fromhex(vector["seed"])).peer == vector["text"]


@each("identity", "certificates")
def test_a_chain_proves_its_peer_or_is_refused(vector):
    chain = [x509.load_der_x509_certificate(bytes.fromhex(der)) for der in vector["chain"]]
    if vector["peer"]:
        assert verify(chain) == vector["peer"]
    else:
        with pytest.raises(ValueError, match="certificate"):
            verify(chain)


def honest():
    return quic.configure(VICTIM)


def anonymous():
    return replace(honest(), certificate=None, private_key=None)


def copied_certificate():
    """The victim's real certificate, without its key."""
    return replace(honest(), private_key=Identity().certify()[1])


def copied_extension():
    """A certificate whose key it holds, with the extension of the victim's."""
    real, key = VICTIM.certify()[0], Identity().certify()[1]
    builder = x509.CertificateBuilder(
        real.issuer,
        real.subject,
        key.public_key(),
        1,
        real.not_valid_before_utc,
        real.not_valid_after_utc,
        list(real.extensions),
    )
    return replace(honest(), certificate=builder.sign(key, SHA256()), private_key=key)


async def greeting(config):
    """Return the first bytes that a node which trusts the victim says to this client."""
    async with Node(allow=[VICTIM.peer]) as node:
        connection = await quic.dial(config, await node.listen())
        reader, writer = await quic.propose(connection)
        read = asyncio.create_task(reader.read(20))
        await asyncio.wait([read, connection.ended], return_when=asyncio.FIRST_COMPLETED)
        read.cancel()
        writer.close()
        connection.end("done")
        return read.result() if read.done() else b""


async def test_a_receiver_speaks_to_an_honest_caller():
    assert await greeting(honest()) == b"\x13/multistream/1.0.0\n"


@pytest.mark.parametrize("client", [anonymous, copied_certificate, copied_extension])
async def test_a_receiver_says_nothing_to_an_anonymous_or_forged_caller(client):
    assert await greeting(client()) == b""


async def dial(config):
    server, (host, port) = await quic.listen(config, "127.0.0.1", 0, lambda _: None)
    try:
        connection = await quic.dial(quic.configure(Identity()), Address(VICTIM.peer, host, port))
        connection.end("done")
        return connection.peer
    finally:
        server.close()


async def test_a_caller_accepts_an_honest_receiver():
    assert await dial(honest()) == VICTIM.peer


@pytest.mark.parametrize("server", [copied_certificate, copied_extension])
async def test_a_caller_refuses_a_forged_receiver(server):
    with pytest.raises(ConnectionError):
        await dial(server())


async def test_another_peer_at_the_address_is_wrong_peer(caller, to):
    with pytest.raises(CallError) as caught:
        await caller.call(replace(to, peer=VICTIM.peer), "echo")
    assert (caught.value.code, caught.value.ran) == ("wrong_peer", "no")


@pytest.mark.parametrize(
    "text, host, port",
    [
        (" /ip4/127.0.0.1/udp/1/quic-v1/p2p/{}\r\n", "127.0.0.1", 1),
        ("{}@LocalHost", "localhost", 4710),
        ("{}@[::1]:9", "::1", 9),
    ],
)
def test_an_address_is_read_as_people_write_it(text, host, port):
    address = Address.parse(text.format(VICTIM.peer))
    assert (address.peer, address.host, address.port) == (VICTIM.peer, host, port)
    assert Address.parse(str(address)) == address


@pytest.mark.parametrize("text", ["localhost:1", "x@localhost", "/ip4/127.0.0.1/tcp/1/p2p/{}"])
def test_a_bad_address_says_what_was_expected(text):
    with pytest.raises(ValueError, match="expected"):
        Address.parse(text.format(VICTIM.peer))
