/** One start of a handler: its deadline, its chunks, and what its end means (R7, R10, R16, R21). */

import type { Body, Calls, Handler, Parent } from './api.js'
import { clip, Failure, TryLater, WilcoError } from './errors.js'
import { EMPTY, type Frame } from './frames.js'
import type { Fault } from './headers.js'
import { Kind } from './ids.js'
import { Outbox } from './outbox.js'
import type { Outcome, RequestRecord } from './record.js'
import { Alarm, now, wholeMs } from './time.js'

/** What a run needs of its node. */
export interface Surroundings {
  readonly maxBody: number
  calls(parent: Parent): Calls
  onPanic(thrown: unknown): void
}

export class Run {
  readonly #stop = new AbortController()
  readonly #outbox: Outbox
  /** Writes that are held back. */
  #held: (() => void)[] = []

  constructor(private readonly record: RequestRecord, private readonly node: Surroundings) {
    this.#outbox = record.outbox = new Outbox(record.kind === Kind.call ? 0 : node.maxBody)
    record.handler = { cancel: (reason) => this.#tell('cancelled', reason), resume: () => this.#resume() }
  }

  /** Never rejects. The outcome is `busy` if the handler did nothing. */
  async perform(handler: Handler, peer: string, request: Frame<'request'>, deadline: number): Promise<Outcome> {
    const { id, op, hops, traceparent, meta, body } = request
    const { signal } = this.#stop
    const started = now()
    const worked = (): number => Math.round((now() - started) * 1000)
    const expiry = new Alarm()
    expiry.set(deadline, () => this.#tell('deadline', 'the deadline passed'))
    try {
      const reply = await handler({
        ...this.node.calls({ peer, header: request, deadline, signal }),
        id, op, peer, hops, traceparent, meta, body, signal,
        remainingMs: () => Math.max(Math.floor(deadline - now()), 0),
        write: (chunk) => this.#write(chunk),
      })
      return { body: this.#copy(reply ?? ''), worked: worked() }
    } catch (thrown) {
      return { body: EMPTY, worked: worked(), fault: this.#judge(thrown) }
    } finally {
      expiry.clear()
    }
  }

  #tell(code: 'cancelled' | 'deadline', reason: string): void {
    this.#stop.abort(new WilcoError(code, reason, 'yes'))
    this.#resume()
  }

  #resume(): void {
    for (const wake of this.#held.splice(0)) wake()
  }

  /** The record must not change with the handler's buffer. */
  #copy(body: Body): Buffer {
    const length = Buffer.byteLength(body)
    const limit = this.node.maxBody
    if (length > limit) throw new Failure(`a reply of ${length} bytes is over the limit of ${limit}; write it in chunks`, 'too_large')
    return Buffer.from(body)
  }

  async #write(body: Body): Promise<void> {
    const chunk = this.#copy(body)
    while (this.#outbox.full) {
      this.#stop.signal.throwIfAborted()
      await new Promise<void>((resolve) => this.#held.push(resolve))
    }
    if (this.record.outcome) throw new Error('write() was called after the handler returned')
    if (chunk.length > 0) this.#outbox.add(chunk)
    this.record.flushSoon()
  }

  #judge(thrown: unknown): Fault {
    const ran = 'yes'
    if (this.#stop.signal.aborted) {
      const { code, message } = this.#stop.signal.reason as WilcoError
      return { code, ran, message: clip(message) }
    }
    if (thrown instanceof TryLater) {
      if (this.#outbox.count > 0) return { code: 'failed', ran, message: 'the handler gave up after part of its reply' }
      return { code: 'busy', ran: 'no', message: thrown.message, retry_after: wholeMs(thrown.retryAfterMs) }
    }
    if (thrown instanceof Failure) return { code: thrown.code, ran, message: clip(thrown.message) }
    if (thrown instanceof WilcoError) {
      // Its message names a peer and an operation, which are not the caller's business.
      const code = thrown.origin ?? thrown.code
      return { code: 'failed', ran, message: `a call further down failed: ${code}`, origin: { code } }
    }
    queueMicrotask(() => this.node.onPanic(thrown))
    return { code: 'panic', ran, message: 'the handler crashed' }
  }
}
