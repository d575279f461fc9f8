"""Where a peer listens, and who to expect there (libp2p.md, §4)."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from .identity import parse_peer

_PORT = 4710
_MULTIADDR = re.compile(r"/(ip[46]|dns[46]?)/([^/]+)/udp/(\d{1,5})/quic-v1/p2p/([^/]+)")


@dataclass(frozen=True)
class Address:
    """A peer and its UDP address. `str()` gives the multiaddr."""

    peer: str
    host: str
    port: int
    scheme: str = "dns"  # or ip4, ip6, dns4, dns6

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `/ip4/HOST/udp/PORT/quic-v1/p2p/PEER`, or `PEER@HOST:PORT`."""
        text = text.strip()
        if (match := _MULTIADDR.fullmatch(text)) and int(match[3]) < 65536:
            return cls(parse_peer(match[4]), match[2], int(match[3]), match[1])
        url = urlsplit("//" + text)
        if url.username and url.hostname and not url.path:
            return cls(parse_peer(url.username), url.hostname, url.port or _PORT)
        raise ValueError(
            f"{text!r} is not a QUIC address: "
            "expected PEER@HOST:PORT or /ip4/HOST/udp/PORT/quic-v1/p2p/PEER"
        )

    def __str__(self) -> str:
        return f"/{self.scheme}/{self.host}/udp/{self.port}/quic-v1/p2p/{self.peer}"
