"""Peer IDs and the certificates that prove them (libp2p.md, §1 and §2)."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from base58 import b58decode, b58encode
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

_EXTENSION = x509.ObjectIdentifier("1.3.6.1.4.1.53594.1.1")
_ID_PREFIX = bytes.fromhex("0024 08011220")
_BEFORE_KEY = bytes.fromhex("3068 0424 08011220")
_BEFORE_SIGNATURE = bytes.fromhex("0440")


class Identity:
    """An Ed25519 key pair. Store `seed`, a secret of 32 bytes, to be the same `peer` next time."""

    def __init__(self, seed: bytes | None = None) -> None:
        self.seed = os.urandom(32) if seed is None else seed
        self._key = Ed25519PrivateKey.from_private_bytes(self.seed)
        self._public = self._key.public_key().public_bytes_raw()
        self.peer = _peer_id(self._public)

    def certify(self) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
        """Make a TLS key, and a certificate that ties it to this identity (Q2, Q3)."""
        key = ec.generate_private_key(ec.SECP256R1())
        signature = self._key.sign(_statement(key.public_key()))
        proof = _BEFORE_KEY + self._public + _BEFORE_SIGNATURE + signature
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "wilco")])
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=36500))
            .add_extension(x509.UnrecognizedExtension(_EXTENSION, proof), critical=False)
        )
        return builder.sign(key, SHA256()), key


def verify(chain: Sequence[x509.Certificate]) -> str:
    """Return the peer ID that a chain proves, or raise ValueError (Q4)."""
    if len(chain) != 1:
        raise ValueError(f"the peer showed {len(chain)} certificates, not one")
    certificate = chain[0]
    if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
        raise ValueError("the peer's certificate is not valid now: check both clocks")
    try:
        for extension in certificate.extensions:
            unknown = isinstance(extension.value, x509.UnrecognizedExtension)
            if unknown and extension.critical and extension.oid != _EXTENSION:
                raise ValueError("the peer's certificate has an unknown critical extension")
        proof = certificate.extensions.get_extension_for_oid(_EXTENSION).value.public_bytes()
        if (proof[:8], proof[40:42]) != (_BEFORE_KEY, _BEFORE_SIGNATURE):
            raise ValueError("the peer's certificate holds no Ed25519 identity")
        public, signature = proof[8:40], proof[42:]
        statement = _statement(certificate.public_key())
        Ed25519PublicKey.from_public_bytes(public).verify(signature, statement)
    except (
        InvalidSignature,
        UnsupportedAlgorithm,
        x509.DuplicateExtension,
        x509.ExtensionNotFound,
        x509.UnsupportedGeneralNameType,
    ) as error:
        raise ValueError("the peer's certificate is not signed by an identity") from error
    return _peer_id(public)


def parse_peer(text: str) -> str:
    """Return a peer ID without the spaces around it, or raise ValueError."""
    peer = text.strip()
    try:
        if len(peer) == 52 and b58decode(peer)[:-32] == _ID_PREFIX:
            return peer
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a peer ID: expected 52 characters that begin 12D3KooW")


def _peer_id(public: bytes) -> str:
    return b58encode(_ID_PREFIX + public).decode()


def _statement(key: CertificatePublicKeyTypes) -> bytes:
    info = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return b"libp2p-tls-handshake:" + info
