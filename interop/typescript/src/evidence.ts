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
  /** The attempts that were seen to start. */
  readonly #running = new Set<bigint>()
  #streamed = false
  /** Whether it may have run under a ledger that the call has left. */
  #lost = false

  constructor(private readonly kind: number) {}

  /** Counts a REQUEST, and returns its `attempt`. */
  sent(link: object): bigint {
    this.#open.set(++this.attempts, link)
    return this.attempts
  }

  running(): void {
    this.#running.add(this.attempts)
  }

  streamed(): void {
    this.#streamed = true
  }

  leftLedger(): void {
    this.#lost = this.attempts > 0n && this.ran !== 'no'
  }

  /** `attempt` is 0 for an answer to an ATTACH or a CANCEL. */
  refused(attempt: bigint, { code, ran }: Fault): void {
    if (code === 'not_found') return
    // "Try later" also reaches those who attached.
    if (attempt > 0n || (code === 'busy' && ran === 'no')) this.#running.delete(attempt || this.attempts)
    if (!this.#open.has(attempt)) return
    this.#lastRefusal = ran
    if (ran === 'no' || this.kind === Kind.key) this.#open.delete(attempt)
  }

  /** The verdict if the call ends with no result. */
  get ran(): Ran {
    if (this.#streamed || this.#running.size > 0) return 'yes'
    if (this.#lost) return 'unknown'
    return this.#open.size === 0 && (this.kind !== Kind.key || this.#lastRefusal === 'no') ? 'no' : 'unknown'
  }

  /** The verdict if the call ends with this fault. `durable` is whether the operation was advertised as not idempotent. */
  conclude(attempt: bigint, fault: Fault, link: object, durable: boolean): Ran {
    const { code, ran = 'unknown' } = fault
    if (code === 'ledger_changed') return 'unknown'
    if (code === 'interrupted' || ran === 'yes') return ran
    if (code === 'cancelled' && ran === 'no' && !this.#lost && this.ran !== 'yes') {
      const oneLink = [...this.#open.values()].every((other) => other === link)
      if (this.kind !== Kind.call || durable || oneLink) return 'no'
    } else if (code !== 'cancelled') this.refused(attempt, fault)
    return this.ran
  }
}
