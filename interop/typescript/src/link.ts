/** One connection: its control stream, bulk streams, HELLO and probes (§3). */

import type { Connection, Stream } from '@libp2p/interface'
import { must } from './cbor.js'
import { clip, WilcoError } from './errors.js'
import { EMPTY, encodeFrame, readFrames, type Frame } from './frames.js'
import type { Draft, FrameType, Header } from './headers.js'
import * as limits from './limits.js'
import { Liveness } from './liveness.js'
import { now } from './time.js'

export const PROTOCOL = '/wilco/1'
const TICK = 100
const PADDING = Buffer.alloc(64)

export type Answer = Frame<'accepted' | 'chunk' | 'result'>
export type Question = Frame<'request' | 'attach' | 'cancel' | 'ack' | 'forget'>

/** A call that waits on a link. The error of a loss is a WilcoError if the link closed under F4. */
export interface Waiter {
  answered(answer: Answer): void
  lost(error: Error): void
}

/** The node behind a link. */
export interface Host {
  readonly maxBody: number
  hello(peer: string): Draft<'hello'>
  receive(link: Link, question: Question): void
}

/** Frames that take turns on a stream. */
class Queue {
  length = 0
  #last = Promise.resolve()

  async add(write: () => Promise<void>): Promise<void> {
    if (++this.length > limits.MAX_UNSENT_FRAMES) throw new Error('the peer is not reading')
    await (this.#last = this.#last.then(write))
    this.length--
  }
}

export class Link {
  readonly peer: string
  /** Resolves at the peer's first HELLO, and rejects if the link closes before it. */
  readonly ready: Promise<void>
  /** Resolves when the link closes. */
  readonly closed: Promise<void>
  /** Resolves when the connection is gone too, which may be a little later. */
  readonly ended: Promise<void>
  /** The peer's newest HELLO. */
  hello?: Header<'hello'>
  /** The stamp that arrived last (P5). */
  stamp = 0n
  /** When a large body last made progress, in either direction (C4). */
  progressAt = 0
  /** Why the link closed, once it has. */
  error?: Error
  /** By `asker`, which no two calls of a node share. */
  readonly waiters = new Map<bigint, Waiter>()

  readonly #opened = now()
  readonly liveness = new Liveness(this.#opened)
  readonly #greeting = Promise.withResolvers<void>()
  readonly #closing = Promise.withResolvers<void>()
  readonly #reading = new Set<Stream>()
  readonly #ticker = setInterval(() => this.#tick(), TICK)
  readonly #own: Draft<'hello'>
  #control?: Stream
  #bulk?: Stream
  readonly #bulkQueue = new Queue()
  /** Of the REQUESTs that wait for the control stream. */
  readonly #controlQueue = new Queue()

  constructor(readonly connection: Connection, private readonly host: Host) {
    this.peer = connection.remotePeer.toString()
    this.#own = host.hello(this.peer)
    this.ready = this.#greeting.promise
    this.closed = this.#closing.promise
    this.ready.catch(() => undefined) // Nobody need be waiting.
    this.ended = new Promise((resolve) => {
      if (connection.status === 'open') connection.addEventListener('close', () => resolve())
      else resolve()
    })
    void this.ended.then(() => this.close(new Error('the connection was lost')))
    if (connection.direction === 'outbound') {
      this.#open().then((stream) => this.#greet(stream), (error: Error) => this.close(error))
    }
  }

  /** The largest body that the peer takes. */
  get maxBody(): number {
    return this.hello?.limits.body || limits.DEFAULT_BODY
  }

  /** How old one of this side's stamps was at a given time; negative if it was not yet made. */
  age(stamp: bigint, at: number): number {
    return at - this.#opened - Number(stamp)
  }

  /** Takes a stream that the peer opened. */
  accept(stream: Stream): void {
    this.#watch(stream)
    if (this.connection.direction === 'inbound' && !this.#control) return this.#greet(stream)
    // A bulk stream may overtake the HELLO that was sent before it.
    this.ready.then(() => this.#read(stream)).then(() => stream.close()).catch((error: Error) => this.close(error))
  }

  /** Sends a frame, or closes the link. */
  send<T extends FrameType>(type: T, header: Draft<T>, body: Uint8Array = EMPTY): void {
    void this.sendFresh(type, () => header, body)
  }

  /** Like `send`, but makes the header only at the frame's turn, and sends nothing if there is none. Resolves once sent. */
  async sendFresh<T extends FrameType>(type: T, header: () => Draft<T> | undefined, body: Uint8Array): Promise<void> {
    const write = (stream?: Stream): void => {
      const draft = this.error ? undefined : header()
      if (!draft) return
      stream?.send(encodeFrame(type, draft, body))
      if (stream === this.#control) this.liveness.sent(now())
    }
    try {
      if (body.length > limits.MAX_CONTROL_BODY) return await this.#onBulkStream(write)
      if (type === 'request' && (this.#controlQueue.length > 0 || this.#isBackedUp)) {
        return await this.#controlQueue.add(async () => {
          if (this.#isBackedUp) await this.#control?.onDrain()
          write(this.#control)
        })
      }
      write(this.#control)
    } catch (error) {
      this.close(error as Error)
    }
  }

  ping(): void {
    const stamp = this.#newStamp()
    this.send('ping', { nonce: stamp + 1n, stamp }, PADDING.subarray(0, this.maxBody))
  }

  /** Ends the link. With `linger`, or a WilcoError to tell the peer, what was sent gets time to arrive. */
  close(error: Error, linger = error instanceof WilcoError): void {
    if (this.error) return
    if (error instanceof WilcoError) this.send('goaway', { code: error.code, message: clip(error.message) })
    this.#fail(error)
    if (!linger) return this.connection.abort(error)
    // The end of the control stream has the peer close the connection (L7).
    const timer = setTimeout(() => this.connection.abort(error), limits.LINGER)
    this.#control?.close().catch(() => this.connection.abort(error))
    void this.ended.then(() => clearTimeout(timer))
  }

  #fail(error: Error): void {
    this.error = error
    clearInterval(this.#ticker)
    this.#greeting.reject(error)
    this.#closing.resolve()
    for (const waiter of this.waiters.values()) waiter.lost(error)
    this.waiters.clear()
  }

  #newStamp(): bigint {
    return BigInt(Math.floor(now() - this.#opened))
  }

  async #open(): Promise<Stream> {
    const stream = await this.connection.newStream(PROTOCOL)
    this.#watch(stream)
    return stream
  }

  /** Closes the link when a stream is reset (L7). */
  #watch(stream: Stream): void {
    stream.maxReadBufferLength = stream.maxWriteBufferLength = limits.MAX_UNSENT_BYTES
    stream.addEventListener('close', ({ error }) => error && this.close(error))
    // @chainsafe/libp2p-quic passes off a reset or a lost connection as a clean end, and tells the
    // truth only to its log. So its version is pinned, and a test holds it to this line.
    stream.log.trace = (format: unknown, error: unknown) => {
      if (format === 'read ended - %e') this.close(error as Error)
    }
  }

  #greet(control: Stream): void {
    this.#control = control
    this.send('hello', { ...this.#own, stamp: this.#newStamp() })
    this.#read(control).then(() => this.close(new Error('the control stream ended')), (error: Error) => this.close(error))
  }

  get #isBackedUp(): boolean {
    return (this.#control?.writeBufferLength ?? 0) >= limits.MAX_CONTROL_BODY
  }

  #onBulkStream(write: (stream: Stream) => void): Promise<void> {
    return this.#bulkQueue.add(async () => {
      this.#bulk ??= await this.#open()
      write(this.#bulk)
      await this.#bulk.onDrain()
    })
  }

  async *#pieces(stream: Stream): AsyncGenerator<Uint8Array> {
    for await (const piece of stream) {
      this.liveness.heard(now())
      this.#reading.add(stream)
      if (stream !== this.#control) this.progressAt = now()
      yield piece.subarray()
    }
  }

  async #read(stream: Stream): Promise<void> {
    // Nothing is allocated for a stranger's bodies (§11).
    const wantsBody = (type: FrameType): boolean =>
      type === 'request' ? this.#own.trusted === true : this.connection.direction === 'outbound' && (type === 'chunk' || type === 'result')
    for await (const frame of readFrames(this.#pieces(stream), this.host.maxBody, wantsBody)) {
      this.#reading.delete(stream)
      if (!this.error) this.#dispatch(frame)
    }
    this.#reading.delete(stream)
  }

  #dispatch(frame: Frame): void {
    if (frame.type === 'goaway') return this.#onGoaway(frame)
    if (frame.type === 'hello') return this.#onHello(frame)
    must(this.hello !== undefined, 'the first frame is not HELLO')
    switch (frame.type) {
      case 'ping':
        this.stamp = frame.stamp
        return this.send('pong', { nonce: frame.nonce, stamp: this.#newStamp() })
      case 'pong':
        this.stamp = frame.stamp
        if (frame.nonce === 0n) this.progressAt = frame.at
        else this.liveness.sample(Math.max(this.age(frame.nonce - 1n, frame.at), 0))
        return
      case 'accepted':
      case 'chunk':
      case 'result':
        this.waiters.get(frame.asker)?.answered(frame)
        break
      default:
        this.host.receive(this, frame)
    }
    if (this.liveness.tookIn(now())) this.#reassure()
  }

  /** Speaks up, because the peer's PINGs may be stuck behind what it is sending (P4). */
  #reassure(): void {
    this.send('pong', { stamp: this.#newStamp() })
  }

  #onHello(hello: Header<'hello'>): void {
    must(hello.version === 1, `the peer speaks version ${hello.version}, not 1`)
    must(hello.requires.length === 0, `the peer requires features that this node lacks: ${hello.requires.join(', ')}`)
    must(hello.ledger === (this.hello ?? hello).ledger, 'the ledger changed on a link')
    // It answers the stream that this side opened, so it took a round trip.
    if (!this.hello && this.connection.direction === 'outbound') this.liveness.sample(now() - this.#opened)
    this.hello = hello
    this.stamp = hello.stamp
    this.#greeting.resolve()
  }

  #onGoaway({ code, message }: Header<'goaway'>): void {
    if (code === 'draining') return
    const text = `the peer closed the link: ${message || code}`
    const error = code === 'protocol' || code === 'too_large' ? new WilcoError(code, text) : new Error(text)
    this.#fail(error)
    this.connection.abort(error)
  }

  #tick(): void {
    if (!this.hello) {
      const isStranger = this.connection.direction === 'inbound' && !this.#own.trusted
      if (now() - this.#opened > (isStranger ? limits.STRANGER_SETUP_TIMEOUT : limits.SETUP_TIMEOUT)) this.close(new Error('the peer sent no HELLO'))
      return
    }
    const verdict = this.liveness.check(now(), this.waiters.size > 0, this.#reading.size > 0)
    if (verdict === 'ping') this.ping()
    if (verdict === 'pong') this.#reassure()
    if (verdict === 'dead') this.close(new Error(`the peer was silent for ${Math.round(this.liveness.silenceLimit(now()))} ms`))
  }
}
