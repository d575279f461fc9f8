/** Links by way of js-libp2p: listening and dialling. */

import { quic } from '@chainsafe/libp2p-quic'
import type { Connection, Libp2p, PrivateKey } from '@libp2p/interface'
import { peerIdFromString } from '@libp2p/peer-id'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { Dialler } from './dialler.js'
import { messageOf, WilcoError } from './errors.js'
import { MAX_CONNECTIONS, MAX_SILENCE, MAX_STREAMS, SETUP_TIMEOUT } from './limits.js'
import { Link, PROTOCOL, type Host } from './link.js'

/** Checks a multiaddr that ends in a peer ID, and returns its canonical form. */
export function parseAddress(to: string): string {
  try {
    const address = multiaddr(to.trim())
    const last = address.getComponents().at(-1)
    if (last?.name !== 'p2p') throw new Error('it does not end in a peer ID')
    peerIdFromString(last.value ?? '')
    return address.toString()
  } catch (error) {
    const problem = `${JSON.stringify(to)} is not like /ip4/192.0.2.7/udp/4710/quic-v1/p2p/12D3KooW…: ${messageOf(error)}`
    throw new WilcoError('bad_request', problem, 'no')
  }
}

export class Network {
  readonly #links = new Map<Connection, Link>()
  readonly #diallers = new Map<string, Dialler>()
  #closing?: Error

  private constructor(readonly libp2p: Libp2p, private readonly host: Host) {}

  static async start(host: Host, listen: string[], privateKey?: PrivateKey): Promise<Network> {
    const libp2p = await createLibp2p({
      start: false,
      privateKey,
      addresses: { listen },
      transports: [quic({ handshakeTimeout: MAX_SILENCE, maxIdleTimeout: MAX_SILENCE })],
      connectionMonitor: { enabled: false }, // Links probe for themselves.
      connectionManager: {
        dialTimeout: SETUP_TIMEOUT,
        addressDialTimeout: SETUP_TIMEOUT,
        outboundStreamProtocolNegotiationTimeout: SETUP_TIMEOUT,
        maxConnections: MAX_CONNECTIONS,
        maxParallelDials: MAX_CONNECTIONS,
        maxDialQueueLength: MAX_CONNECTIONS,
        maxIncomingPendingConnections: MAX_CONNECTIONS,
        inboundConnectionThreshold: MAX_CONNECTIONS, // By default one host may connect only 5 times a second.
      },
    })
    const network = new Network(libp2p, host)
    libp2p.addEventListener('connection:open', ({ detail }) => network.#linkOf(detail))
    await libp2p.handle(PROTOCOL, (stream, connection) => network.#linkOf(connection).accept(stream), {
      maxInboundStreams: MAX_STREAMS,
    })
    await libp2p.start()
    return network
  }

  connect(address: string): Promise<Link> {
    return this.#diallers.getOrInsertComputed(address, () => {
      for (const [other, dialler] of this.#diallers) if (dialler.expired) this.#diallers.delete(other)
      return new Dialler(() => this.#dial(address))
    }).connect()
  }

  async close(): Promise<void> {
    const links = [...this.#links.values()]
    this.#closing = new Error('the node is closing')
    for (const link of links) link.close(this.#closing, true)
    await Promise.all(links.map((link) => link.ended))
    await this.libp2p.stop()
  }

  async #dial(address: string): Promise<Link> {
    try {
      const link = this.#linkOf(await this.libp2p.dial(multiaddr(address), { force: true }))
      await link.ready
      if (link.hello?.ledger) return link
      const error = new Error('the peer only makes calls')
      link.close(error)
      throw error
    } catch (error) {
      // The transport has no error type for this.
      if (messageOf(error).startsWith('Dialed peer ')) throw new WilcoError('wrong_peer', messageOf(error))
      if (error instanceof Error && error.name === 'UnsupportedProtocolError') {
        throw new WilcoError('protocol', `the peer does not speak ${PROTOCOL}`)
      }
      throw error
    }
  }

  #linkOf(connection: Connection): Link {
    const known = this.#links.get(connection)
    if (known) return known
    const link = new Link(connection, this.host)
    this.#links.set(connection, link)
    void link.ended.then(() => this.#links.delete(connection))
    if (this.#closing) link.close(this.#closing)
    return link
  }
}
