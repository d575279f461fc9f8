/** What a receiver remembers of one request, and the answers that it owes (§5, §7). */

import { WilcoError } from './errors.js'
import { EMPTY } from './frames.js'
import type { Content, Fault } from './headers.js'
import { MAX_CONTROL_BODY } from './limits.js'
import type { Link } from './link.js'
import type { Outbox } from './outbox.js'

/** A question: where its answers go, and what they echo (L8, R9). */
export interface Follower {
  readonly link: Link
  readonly id: string
  readonly asker: bigint
  readonly attempt: bigint
  /** The first chunk that it has yet to be sent, or Infinity if it gets none. */
  next: number
}

export interface Outcome {
  readonly fault?: Fault
  readonly body: Uint8Array
}

export function refuse({ link, id, asker, attempt }: Follower, fault: Fault): void {
  link.send('result', { id, asker, attempt, fault })
}

const GONE: Fault = { code: 'gone', ran: 'yes', message: 'the request ran, but its reply is no longer kept' }

export class RequestRecord {
  /** When the ledger may let it go, once it is done (R13). */
  expires = 0
  /** What it counts for in the ledger. */
  bytes = 0
  /** Absent if no handler started, or the record is buried. */
  outbox?: Outbox
  outcome?: Outcome
  /** Tells the handler to stop, while it runs. */
  running?: AbortController
  #followers: Follower[] = []
  #flushing?: NodeJS.Immediate
  /** Writes that are held back. */
  readonly #held: (() => void)[] = []

  /** The content is empty if a CANCEL made the record (R4). */
  constructor(readonly peer: string, readonly id: string, readonly kind: number, readonly content: Content = {}) {}

  /** Follows the run, or replays its result. `quiet` holds back the ACCEPTED (R11). */
  answer(follower: Follower, quiet = false): void {
    const isSame = (other: Follower): boolean => other.link === follower.link && other.asker === follower.asker
    if (follower.next !== Infinity) this.#followers = this.#followers.filter((other) => !isSame(other))
    if (follower.next < (this.outbox?.first ?? 0)) return refuse(follower, GONE)
    if (this.outcome) return this.#deliver(follower, this.outcome, true)
    if (!this.#followers.some(isSame)) this.#followers.push(follower)
    if (!quiet) this.accept(follower)
    this.#flush()
  }

  accept({ link, id, asker }: Follower): void {
    link.send('accepted', { id, asker, running: true })
  }

  /** Adds a chunk once there is room (S4). It is sent after this turn of the event loop, so that small ones share a frame. */
  async write(chunk: Uint8Array): Promise<void> {
    while (this.running && this.outbox?.full) {
      this.running.signal.throwIfAborted()
      await new Promise<void>((resolve) => this.#held.push(resolve))
    }
    if (!this.running) throw new Error('write() was called after the handler returned')
    if (chunk.length > 0) this.outbox?.add(chunk)
    this.#flushing ??= setImmediate(() => this.#flush())
  }

  acknowledge(run: number, next: number): void {
    if (run !== this.outbox?.run) return
    this.#flush() // One follower's ACK must not take chunks from under another.
    this.outbox.acknowledge(next)
    this.#resume()
  }

  stop(code: 'cancelled' | 'deadline', reason: string): void {
    this.running?.abort(new WilcoError(code, reason, 'yes'))
    this.#resume()
  }

  finish(outcome: Outcome): void {
    this.outcome = outcome
    this.running = undefined
    for (const follower of this.#followers.splice(0)) this.#deliver(follower, outcome, false)
  }

  /** Lets the reply go (R14). */
  bury(): void {
    this.outcome = { fault: this.outcome?.fault ?? GONE, body: EMPTY }
    this.outbox = undefined
  }

  #resume(): void {
    for (const wake of this.#held.splice(0)) wake()
  }

  #flush(): void {
    clearImmediate(this.#flushing)
    this.#flushing = undefined
    this.#followers = this.#followers.filter((follower) => this.#sendChunks(follower))
  }

  /** Returns false if the follower can go no further. */
  #sendChunks(follower: Follower): boolean {
    const { link, id, asker } = follower
    const outbox = this.outbox
    while (outbox && follower.next < outbox.count) {
      const batch = outbox.batch(follower.next, Math.min(MAX_CONTROL_BODY, link.maxBody))
      const body = Buffer.concat(batch)
      if (!fits(follower, body)) return false
      const cuts = batch.slice(0, -1).map((chunk) => chunk.length)
      link.send('chunk', { id, asker, run: outbox.run, seq: follower.next, cuts }, body)
      follower.next += batch.length
    }
    return !link.error
  }

  #deliver(follower: Follower, { fault, body }: Outcome, replayed: boolean): void {
    if (!this.#sendChunks(follower) || !fits(follower, body)) return
    const { link, id, asker, attempt } = follower
    const chunks = this.outbox?.count
    link.send('result', { id, asker, attempt, replayed, fault, chunks, run: chunks && this.outbox?.run }, body)
  }
}

/** Whether the caller's own limit allows a body. If not, it is told so. */
function fits(follower: Follower, body: Uint8Array): boolean {
  const limit = follower.link.maxBody
  if (body.length <= limit) return true
  refuse(follower, { code: 'too_large', ran: 'yes', message: `a reply of ${body.length} bytes is over the caller's limit of ${limit}` })
  return false
}
