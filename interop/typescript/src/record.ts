/** What a receiver remembers of one request, and the answers that it owes (§5, §7). */

import { EMPTY } from './frames.js'
import type { Draft, Fault } from './headers.js'
import { MAX_CONTROL_BODY } from './limits.js'
import type { Link } from './link.js'
import type { Outbox } from './outbox.js'

/** Where answers go, and what they echo (L8, R9). */
export interface Asker {
  readonly link: Link
  readonly id: string
  readonly asker: bigint
  readonly attempt: bigint
}

/** `next` is the first chunk that it has yet to be sent, or Infinity if it gets none. */
interface Follower extends Asker {
  next: number
}

export interface Outcome extends Pick<Draft<'result'>, 'fault' | 'worked'> {
  readonly body: Uint8Array
}

export function refuse({ link, id, asker, attempt }: Asker, fault: Fault): void {
  link.send('result', { id, asker, attempt, fault })
}

const GONE: Fault = { code: 'gone', ran: 'yes', message: 'the request ran, but its reply is no longer kept' }

export class RequestRecord {
  /** When the ledger may let it go, once it is done (R13). */
  expires = 0
  /** Absent if no handler started, or the record is buried. */
  outbox?: Outbox
  outcome?: Outcome
  /** While the handler runs: how to tell it of a CANCEL, and of room for more chunks. */
  handler?: { cancel(reason: string): void; resume(): void }
  #followers: Follower[] = []
  #flushing?: NodeJS.Immediate

  /** The fingerprint is absent if a CANCEL made the record (R4). */
  constructor(readonly kind: number, readonly fingerprint?: string) {}

  /** Follows the run from chunk `next`, or replays its result. `quiet` holds back the ACCEPTED (R11). */
  answer(asker: Asker, next: number, quiet = false): void {
    const isSame = (other: Asker): boolean => other.link === asker.link && other.asker === asker.asker
    const follower = { ...asker, next }
    if (this.outcome) return this.#deliver(follower, true)
    if (next !== Infinity || !this.#followers.some(isSame)) {
      this.#followers = this.#followers.filter((other) => !isSame(other) && !other.link.error)
      if (next < (this.outbox?.first ?? 0)) return refuse(asker, GONE)
      this.#followers.push(follower)
    }
    if (!quiet) this.accept(asker)
    this.flushSoon()
  }

  accept({ link, id, asker }: Asker): void {
    link.send('accepted', { id, asker, running: true })
  }

  /** Sends new chunks after this turn of the event loop, so that small ones share a frame. */
  flushSoon(): void {
    if (this.outbox?.count) this.#flushing ??= setImmediate(() => this.#flush())
  }

  acknowledge(run: number, next: number): void {
    if (run !== this.outbox?.run) return
    this.#flush() // One follower's ACK must not take chunks from under another.
    this.outbox.acknowledge(next)
    this.handler?.resume()
  }

  finish(outcome: Outcome): void {
    this.outcome = outcome
    this.handler = undefined
    for (const follower of this.#followers.splice(0)) this.#deliver(follower, false)
  }

  /** Lets the reply go (R14). */
  bury(): void {
    this.outcome = { fault: this.outcome?.fault ?? GONE, body: EMPTY }
    this.outbox = undefined
  }

  #flush(): void {
    clearImmediate(this.#flushing)
    this.#flushing = undefined
    this.#followers = this.#followers.filter((follower) => this.#sendChunks(follower))
  }

  /** Returns false if the follower can go no further, and has been told. */
  #sendChunks(follower: Follower): boolean {
    const { link, id, asker } = follower
    const outbox = this.outbox
    while (outbox && follower.next < outbox.count) {
      const batch = outbox.batch(follower.next, Math.min(MAX_CONTROL_BODY, link.maxBody))
      if (batch.length === 0) {
        refuse(follower, GONE)
        return false
      }
      const body = batch.length === 1 && batch[0] ? batch[0] : Buffer.concat(batch)
      if (!fits(follower, body)) return false
      const cuts = batch.slice(0, -1).map((chunk) => chunk.length)
      link.send('chunk', { id, asker, run: outbox.run, seq: follower.next, cuts }, body)
      follower.next += batch.length
    }
    return !link.error
  }

  #deliver(follower: Follower, replayed: boolean): void {
    if (!this.outcome || !this.#sendChunks(follower) || !fits(follower, this.outcome.body)) return
    const { link, id, asker, attempt } = follower
    const { fault, worked, body } = this.outcome
    const chunks = this.outbox?.count
    link.send('result', { id, asker, attempt, replayed, fault, worked, chunks, run: chunks && this.outbox?.run }, body)
  }
}

/** Whether the asker's own limit allows a body. If not, it is told so. */
function fits(asker: Asker, body: Uint8Array): boolean {
  const limit = asker.link.maxBody
  if (body.length <= limit) return true
  refuse(asker, { code: 'too_large', ran: 'yes', message: `a reply of ${body.length} bytes is over the caller's limit of ${limit}` })
  return false
}
