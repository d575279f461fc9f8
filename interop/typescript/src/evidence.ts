import type { Ran } from './errors.js'
import type { Fault } from './headers.js'
import { Kind } from './ids.js'

/** What a caller has seen of whether the handler ran, and what that proves (C5). */
export class Evidence {
  /** How many REQUESTs were sent, which is also the number of the last. */
  attempts = 0n
  /** The link of each attempt that may have started the handler. */
  readonly #open = new Map<bigint, object>()
  #lastRefusal?: Ran
  #runningAttempt = 0n
  #sawChunk = false

  constructor(private readonly kind: number) {}

  /** Counts a REQUEST, and returns its `attempt`. */
  sent(link: object): bigint {
    this.#open.set(++this.attempts, link)
    return this.attempts
  }

  running(): void {
    this.#runningAttempt ||= this.attempts
  }

  chunk(): void {
    this.#sawChunk = true
  }

  /** `attempt` is 0 for an answer to an ATTACH or a CANCEL. */
  refused(attempt: bigint, { code, ran }: Fault): void {
    if (code === 'not_found') return
    if (attempt === this.#runningAttempt || (attempt === 0n && code === 'busy')) this.#runningAttempt = 0n
    if (attempt === 0n) return
    this.#lastRefusal = ran
    if (ran === 'no' || this.kind === Kind.key) this.#open.delete(attempt)
  }

  /** The verdict if the call ends with no result. */
  get ran(): Ran {
    if (this.#sawChunk || this.#runningAttempt > 0n) return 'yes'
    return this.#open.size === 0 && (this.kind !== Kind.key || this.#lastRefusal === 'no') ? 'no' : 'unknown'
  }

  /** The verdict if the call ends with this fault. `durable` is whether the operation was advertised as not idempotent. */
  conclude(attempt: bigint, fault: Fault, link: object, durable: boolean): Ran {
    const { code, ran = 'unknown' } = fault
    if (code === 'ledger_changed') return 'unknown'
    if (code === 'interrupted' || ran === 'yes') return ran
    if (code === 'cancelled' && ran === 'no') {
      const oneLink = [...this.#open.values()].every((other) => other === link)
      if (this.kind !== Kind.call || durable || oneLink) return 'no'
    } else if (code !== 'cancelled') this.refused(attempt, fault)
    return this.ran
  }
}
