/** The types that an application sees. */

import type { PrivateKey } from '@libp2p/interface'
import type { Header } from './headers.js'
import type { Steps } from './steps.js'

/** Text is sent as UTF-8. */
export type Body = Uint8Array | string

export interface CallOptions {
  /** For every attempt together. The default is what a handler has left, or the operation's timeout, or 10 minutes. */
  timeoutMs?: number
  /** Cancels the call. The handler is told the signal's reason. */
  signal?: AbortSignal
  /** Calls with one identity, operation and key share one run, until 24 hours after it ends. */
  key?: string
  /** Names a call that a handler makes, so that a re-run of its request does not repeat it. A name succeeds once in a run. */
  step?: string
  /** A W3C trace to join. A handler's calls always join the trace of its request. */
  traceparent?: string
}

/** `to` is a multiaddr that ends in a peer ID. Every failure is a WilcoError. */
export interface Calls {
  /** Returns the whole reply, which may be as long as `maxBody`. */
  readonly call: (to: string, op: string, body?: Body, options?: CallOptions) => Promise<Buffer>
  /** Yields each chunk, then the rest of the reply. The call starts with the loop, and leaving the loop cancels it. */
  readonly stream: (to: string, op: string, body?: Body, options?: CallOptions) => AsyncGenerator<Buffer, void>
}

/** A request as its handler sees it. Its `call` and `stream` pass on the deadline, trace and cancel. */
export interface Request extends Calls, Readonly<Pick<Header<'request'>, 'id' | 'op' | 'hops' | 'traceparent' | 'meta'>> {
  /** The caller's authenticated peer ID. */
  readonly peer: string
  /** The ID to give to an outside system. Unlike `id`, no other caller's request has it. */
  readonly globalId: string
  readonly body: Buffer
  /** Aborts at a cancel or the deadline, with a WilcoError whose message is the reason. */
  readonly signal: AbortSignal
  readonly remainingMs: () => number
  /** Sends a chunk of the reply. Await it: it holds the handler back for a slow reader. */
  readonly write: (chunk: Body) => Promise<void>
}

/** Throws Failure or TryLater to say so, or a call's WilcoError to pass it on. Anything else is a panic. */
export type Handler = (request: Request) => Body | void | Promise<Body | void>

export interface Operation {
  handler: Handler
  /** Lets callers run it again after this process has been restarted. */
  idempotent?: boolean
  /** The deadline of calls that set none. */
  timeoutMs?: number
}

export interface Options {
  /** A multiaddr such as `/ip4/0.0.0.0/udp/4710/quic-v1`. The default is not to listen. */
  listen?: string
  /** Without any, the node only calls. */
  ops?: Record<string, Handler | Operation>
  /** The peer IDs that may call every operation. The default is nobody. */
  allow?: string[]
  /** An Ed25519 key from `@libp2p/crypto`. The default is a new one. */
  privateKey?: PrivateKey
  /** The largest request, reply or chunk. The default is 16 MiB. */
  maxBody?: number
  /** The most requests that the ledger remembers. The default is 100,000. */
  maxRecords?: number
  /** How long a record outlasts its deadline. The default is 60 s. */
  graceMs?: number
  /** Gets what a handler threw in a panic, which its caller is not told. The default is `console.error`. */
  onPanic?: (thrown: unknown) => void
}

export interface Node extends Calls, AsyncDisposable {
  readonly peer: string
  /** Where others can call this node. Each ends in its peer ID. */
  readonly addresses: string[]
  /** Fails this node's calls with `closed`, tells its handlers to stop, and loses its ledger. */
  readonly close: () => Promise<void>
}

/** The running request for which a call is made. Not exported from the package. */
export interface Parent {
  readonly peer: string
  readonly header: Header<'request'>
  readonly deadline: number
  readonly steps: Steps
  readonly signal: AbortSignal
}
