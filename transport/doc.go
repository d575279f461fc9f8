// Package transport gives a node authenticated links to its peers: identity,
// listening, dialling, the address book, framing and liveness. It knows nothing
// of calls, and is the only package that imports libp2p.
//
// A [Host] owns the sockets and the links. A [Link] is one connection: small
// frames travel in batches on its control stream, and large bodies on a pool of
// bulk streams.
//
// The host uses libp2p's QUIC transport and its TLS and yamux upgrader directly,
// without its swarm. The swarm thinks in peers where Wilco thinks in connections,
// and its dial backoff, black-hole detection, address expiry and per-address
// limits all work against a caller that retries.
//
// Relaying, hole punching and mDNS are libp2p's too. Each runs on a facade, which
// shows it the host's links as a libp2p host, and only while it is in use.
//
// quic-go logs a warning if the system's UDP buffers are small. Only a program
// can turn that off, by setting QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING=true.
package transport
