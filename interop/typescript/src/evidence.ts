import type { Ran } from './errors.js'
import type { Fault } from './headers.js'
import { Kind } from './ids.js'

/** What a caller has seen of whether the handler ran, and what that proves (C5). */
export class Evidence {
  /** How many REQUESTs were sent, which is also the number of the last. */
  attempts = 0n
  /** The link of each attempt that has had no refusal. */
  readonly #unanswered = new Map<bigint, object>()
  /** For each attempt that may have run, whether its operation was idempotent, if HELLO listed it. */
  readonly #mayHaveRun = new Map<bigint, boolean | undefined>()
  #lastRefusal?: Fault
  /** The attempts that were seen to start. */
  readonly #running = new Set<bigint>()
  #streamed = false
  /** Whether it may have run, and left no record in the ledger that is asked. */
  #lost = false

  constructor(private readonly kind: number) {}

  get allAnswered(): boolean {
    return this.#unanswered.size === 0
  }

  /** Whether every REQUEST was itself refused with ran `no`. */
  get allRefused(): boolean {
    return this.#mayHaveRun.size === 0
  }

  /** Whether every attempt that may have run went to an idempotent operation (C2). */
  get idempotent(): boolean {
    return this.#mayHaveRun.values().every(Boolean)
  }

  /** Counts a REQUEST, and returns its `attempt`. */
  sent(link: object, idempotent?: boolean): bigint {
    this.#unanswered.set(++this.attempts, link)
    this.#mayHaveRun.set(this.attempts, idempotent)
    return this.attempts
  }

  running(): void {
    this.#running.add(this.attempts)
  }

  streamed(): void {
    this.#streamed = true
  }

  leftLedger(): void {
    this.#lost = this.attempts > 0n && this.ran(this.#lastRefusal) !== 'no'
  }

  /** `attempt` is 0 for an answer to an ATTACH or a CANCEL. */
  refused(attempt: bigint, fault: Fault): void {
    const { code, ran } = fault
    if (code === 'not_found') return
    // "Try later" also reaches those who attached.
    if (attempt > 0n || (code === 'busy' && ran === 'no')) this.#running.delete(attempt || this.attempts)
    if (!this.#unanswered.delete(attempt)) return
    this.#lastRefusal = fault
    if (ran === 'no') this.#mayHaveRun.delete(attempt)
    else if (code === 'busy') this.#lost = true // It may have taken a step.
  }

  /**
   * The verdict if the call ends with no result. A key's `no` needs the `refusal` that has just come,
   * because another process may have sent the key since any earlier one.
   */
  ran(refusal?: Fault): Ran {
    if (this.#streamed || this.#running.size > 0) return 'yes'
    if (this.#lost) return 'unknown'
    const neverRan = this.kind === Kind.key ? this.allAnswered && refusal === this.#lastRefusal && refusal?.ran === 'no' : this.allRefused
    return neverRan ? 'no' : 'unknown'
  }

  /** The verdict if the call ends with this fault. */
  conclude(attempt: bigint, fault: Fault, link: object): Ran {
    const { code, ran = 'unknown' } = fault
    if (code === 'ledger_changed') return 'unknown'
    if (code === 'interrupted' || ran === 'yes') return ran
    if (code === 'cancelled' && ran === 'no' && !this.#lost && this.ran() !== 'yes') {
      const durable = this.kind !== Kind.call || this.#mayHaveRun.values().every((idempotent) => idempotent === false)
      if (durable || this.#unanswered.values().every((other) => other === link)) return 'no'
    } else if (code !== 'cancelled') this.refused(attempt, fault)
    return this.ran(fault)
  }
}
