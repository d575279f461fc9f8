/** One call, from its first dial to its result: the state table of §6. */

import { clip, isRetryable, messageOf, WilcoError, type Code, type Ran } from './errors.js'
import { Evidence } from './evidence.js'
import { EMPTY, type Frame } from './frames.js'
import type { Content, Draft, Header } from './headers.js'
import { contentOf, Kind, unpack } from './ids.js'
import { Inbox } from './inbox.js'
import * as limits from './limits.js'
import type { Answer, Link, Waiter } from './link.js'
import type { Network } from './network.js'
import { Alarm, now } from './time.js'

/** Everything about a call that is settled before it starts. */
export interface Plan {
  readonly address: string
  readonly request: Draft<'request'> & Pick<Header<'request'>, 'id' | 'asker' | 'op' | 'kind'>
  readonly body: Uint8Array
  readonly timeout?: number
  readonly signal: AbortSignal
  /** The most that unread chunks may cost (S6). */
  readonly maxUnread: number
  /** Resolves at a step's turn, with the reason why it must not be sent, if any. */
  readonly step?: Promise<WilcoError | undefined>
}

type Refusal = NonNullable<Header<'result'>['fault']>

export class Call implements Waiter {
  readonly #started = now()
  readonly #evidence: Evidence
  readonly #inbox = new Inbox()
  readonly #expiry = new Alarm()
  /** The end of the back-off, or of the attempt timeout. */
  readonly #step = new Alarm()
  #state: 'backing off' | 'dialling' | 'waiting' | 'over' = 'dialling'
  #deadline = 0
  #link?: Link
  #ledger = ''
  #content?: Content
  /** A REQUEST that is still queued gives way to any later question. */
  #asks = 0
  /** The multiple of the link's attempt timeout. */
  #patience = 1
  #accepted = false
  #everAccepted = false
  #failures = 0
  /** Why the last attempt failed, until one is accepted. */
  #setback = ''
  #notBefore = 0
  /** Whether the receiver has turned the latest question down. */
  #refused = false
  /** The earliest chunk that an open question asks for. */
  #askedFrom?: number
  /** A RESULT that waits for its chunks. */
  #result?: Frame<'result'>
  /** Set once the application has cancelled. From then on the call only delivers its CANCEL (C6). */
  #cancelReason?: string
  /** The end of the reply, or the error, for the application. */
  #outcome?: Buffer | WilcoError
  #wake?: () => void

  constructor(private readonly plan: Plan, private readonly network: Network, private readonly onOver: (succeeded: boolean) => void) {
    this.#evidence = new Evidence(plan.request.kind)
  }

  /** Makes the call, and yields the pieces of its reply. To stop early is to cancel. */
  async *reply(): AsyncGenerator<Buffer, void> {
    const { signal } = this.plan
    const cancel = (): void => this.#cancel('cancelled', messageOf(signal.reason))
    signal.addEventListener('abort', cancel)
    this.#setDeadline()
    if (signal.aborted) cancel()
    else if (this.plan.step) void this.plan.step.then((obstacle) => this.#takeStep(obstacle))
    else void this.#advance()
    try {
      for (;;) {
        const chunk = this.#cancelReason === undefined && this.#inbox.take(() => this.#acknowledge())
        if (chunk) yield chunk
        else if (this.#outcome) break
        else await new Promise<void>((resolve) => (this.#wake = resolve))
      }
      if (this.#outcome instanceof WilcoError) throw this.#outcome
      if (this.#outcome.length > 0) yield this.#outcome
    } finally {
      signal.removeEventListener('abort', cancel)
      this.#cancel('cancelled', 'the caller stopped reading')
    }
  }

  fail(code: Code, message: string, ran = this.#evidence.ran()): void {
    this.#end(this.#error(code, message, ran))
  }

  lost(error: Error): void {
    this.#link = this.#askedFrom = undefined
    if (error instanceof WilcoError) this.fail(error.code, error.message)
    else if (this.#state === 'waiting') this.#backOff(error.message)
  }

  answered(answer: Answer): void {
    if (answer.id !== this.plan.request.id) return
    if (answer.type === 'result' && answer.attempt > this.#evidence.attempts) return
    if (this.#cancelReason !== undefined) {
      if (answer.type === 'result') this.#onCancelResult(answer)
      return
    }
    if (answer.type === 'result' && answer.fault) {
      if (isRetryable(answer.fault.code)) return this.#onRefusal(answer.attempt, answer.fault)
      if (answer.fault.code === 'gone' && this.#movedOn(answer.attempt)) {
        this.#askedFrom = undefined
        return this.#askAgain(answer.fault)
      }
    }
    this.#accepted = this.#everAccepted = true
    // A refusal may have overtaken a chunk, so after one only ACCEPTED promises more.
    if (answer.type === 'accepted' || !this.#refused) this.#follow()
    if (answer.type === 'result') this.#onResult(answer)
    else if (answer.type === 'chunk') this.#onChunk(answer)
    else if (answer.running) this.#evidence.running()
  }

  #takeStep(obstacle?: WilcoError): void {
    if (obstacle) this.fail(obstacle.code, obstacle.message, obstacle.ran)
    else if (this.#state !== 'over') void this.#advance()
  }

  /** Waits for the RESULT for as long as the link lives (C4). */
  #follow(): void {
    this.#refused = false
    this.#failures = 0
    this.#setback = ''
    this.#state = 'waiting'
    this.#step.clear()
  }

  /** Sets the deadline: at the start, and again when the operation's advertised timeout is known (C10). */
  #setDeadline(advertised = 0): void {
    const timeout = Math.min(this.plan.timeout ?? (advertised || limits.DEFAULT_TIMEOUT), limits.MAX_TIMEOUT)
    this.#deadline = this.#started + timeout
    this.#expiry.set(this.#deadline, () => {
      this.fail('deadline', `no result within ${Math.round(timeout)} ms${this.#setback && `; the last attempt: ${this.#setback}`}`)
    })
  }

  get #remaining(): number {
    return Math.max(Math.ceil(this.#deadline - now()), 0)
  }

  async #advance(): Promise<void> {
    this.#state = 'dialling'
    this.#refused = false
    this.#step.clear()
    const link = this.#link ?? (await this.network.connect(this.plan.address).catch((error: Error) => error))
    if ((this.#state as string) === 'over') return
    this.#state = 'waiting'
    if (link instanceof Error) return this.lost(link)
    if (link.error) return this.lost(link.error)
    if (!this.#address(link)) return
    this.#link = link
    link.waiters.set(this.plan.request.asker, this)
    await this.#ask(link)
  }

  /** Binds the call to the link's ledger, or fails it (C2). */
  #address(link: Link): boolean {
    const ledger = link.hello?.ledger ?? ''
    if (ledger === this.#ledger) return true
    const op = this.#opAt(link)
    const repeatable = this.#evidence.idempotent && op?.idempotent && this.#cancelReason === undefined && this.#inbox.follow(0)
    if (!this.#evidence.allRefused && !repeatable) {
      const renewed = unpack(link.hello?.former ?? '').includes(this.#ledger) // It may still have the record.
      if (!renewed) this.fail('ledger_changed', 'the receiver has lost its ledger; check whether the request took effect', 'unknown')
      return renewed
    }
    this.#evidence.leftLedger()
    this.#ledger = ledger
    this.#accepted = false
    this.#result = undefined
    if (this.#evidence.attempts === 0n) this.#setDeadline(op?.timeout)
    return true
  }

  async #ask(link: Link): Promise<void> {
    const { request, body } = this.plan
    const ask = ++this.#asks
    const question = { id: request.id, asker: request.asker, ledger: this.#ledger }
    if (this.#cancelReason !== undefined) {
      const { kind } = request
      return link.send('cancel', { ...question, reason: this.#cancelReason, remaining: this.#remaining, kind, content: this.#keyedContent() })
    }
    this.#askedFrom ??= this.#inbox.next
    if (this.#accepted) {
      this.#awaitAnswer(link)
      link.send('attach', { ...question, next: this.#inbox.next, run: this.#inbox.run, content: this.#keyedContent() })
      return this.#acknowledge()
    }
    if (body.length > link.maxBody) {
      return this.fail('too_large', `a request of ${body.length} bytes is over the receiver's limit of ${link.maxBody}`)
    }
    const wanted = (): boolean => ask === this.#asks && this.#state === 'waiting' && !this.#accepted && !this.#outcome
    await link.sendFresh('request', () => {
      const remaining = this.#remaining
      if (!wanted() || remaining === 0) return undefined
      return { ...request, ...question, remaining, stamp: link.stamp, attempt: this.#evidence.sent(link, this.#opAt(link)?.idempotent) }
    }, body)
    if (wanted()) this.#awaitAnswer(link)
  }

  #opAt(link: Link): Header<'hello'>['ops'][number] | undefined {
    return link.hello?.ops.find(({ name }) => name === this.plan.request.op)
  }

  #keyedContent(): Content | undefined {
    const { request, body } = this.plan
    return request.kind === Kind.key ? (this.#content ??= contentOf(request, body)) : undefined
  }

  /** Starts the attempt timeout, which waits for as long as a large body is moving (C4). */
  #awaitAnswer(link: Link, since = now()): void {
    const timeout = this.#patience * link.liveness.attemptTimeout(now())
    this.#step.set(since + timeout, () => {
      if (link.progressAt > since) return this.#awaitAnswer(link, link.progressAt)
      this.#patience = Math.min(2 * this.#patience, limits.ATTEMPT_GROWTH)
      this.#backOff(`no answer in ${Math.round(timeout)} ms`)
    })
  }

  #backOff(why: string, refusal?: Refusal): void {
    this.#setback = why
    if (++this.#failures >= limits.MAX_ATTEMPTS && !this.#everAccepted && this.#cancelReason === undefined) {
      return this.fail(refusal?.code ?? 'unreachable', `gave up after ${this.#failures} attempts; the last: ${why}`, this.#evidence.ran(refusal))
    }
    const pause = Math.random() * Math.min(limits.MIN_BACKOFF * 2 ** (this.#failures - 1), limits.MAX_BACKOFF)
    this.#state = 'backing off'
    this.#resumeAt(now() + pause)
  }

  /** A refusal that comes meanwhile may ask for a longer wait (C3). */
  #resumeAt(at: number): void {
    this.#step.set(at, () => (now() < this.#notBefore ? this.#resumeAt(this.#notBefore) : void this.#advance()))
  }

  #onRefusal(attempt: bigint, fault: Refusal): void {
    this.#evidence.refused(attempt, fault)
    this.#notBefore = Math.max(this.#notBefore, now() + fault.retry_after)
    if (this.#notBefore >= this.#deadline && this.#evidence.allAnswered) {
      const message = `the wait for a retry outlasts the deadline: ${fault.message || fault.code}`
      return this.fail(fault.code, message, this.#evidence.ran(fault))
    }
    // A later attempt will get its own answer, unless that was an ACCEPTED: an earlier one may since
    // have taken its place at the receiver.
    if (attempt !== 0n && attempt < this.#evidence.attempts && !this.#accepted) return
    if (this.#inbox.follow(0)) {
      this.#accepted = false
      this.#result = undefined
    } else if (fault.code === 'not_found') return this.#interrupt()
    this.#askAgain(fault)
  }

  #askAgain(refusal: Refusal): void {
    const { code, message } = refusal
    this.#refused = true
    if (this.#state === 'waiting') this.#backOff(message || code, refusal)
    else this.#setback = message || code // This attempt has been counted.
  }

  /** Whether a `gone` may be about chunks that have arrived since they were asked for. */
  #movedOn(attempt: bigint): boolean {
    return this.#inbox.next > 0 && (attempt > 0n || this.#inbox.next !== this.#askedFrom)
  }

  #onChunk(chunk: Frame<'chunk'>): void {
    this.#evidence.streamed()
    if (!this.#inbox.follow(chunk.run)) return this.#interrupt()
    this.#inbox.add(chunk)
    if (this.#inbox.held > this.plan.maxUnread) {
      return this.#cancel('too_large', `over ${this.plan.maxUnread} bytes of the reply are unread`)
    }
    this.#wake?.()
    if (this.#result?.run === chunk.run) this.#onResult(this.#result)
  }

  #onResult(result: Frame<'result'>): void {
    const { fault, chunks, attempt } = result
    if (chunks > 0) this.#evidence.streamed()
    if (chunks > 0 || !fault) {
      if (!this.#inbox.follow(result.run) || this.#inbox.next > chunks) return this.#interrupt()
      this.#result = result
      if (this.#inbox.next < chunks) return
    }
    this.#forget(result)
    if (!fault) return this.#end(result.body)
    let ran = this.#evidence.conclude(attempt, fault, this.#link ?? this)
    // Only an earlier run of the parent can have used a step's ID (H9).
    if (this.plan.step && fault.code === 'conflict' && ran === 'no') ran = 'unknown'
    this.#end(this.#error(fault.code, fault.message || fault.code, ran, fault.origin?.code))
  }

  #interrupt(): void {
    this.fail('interrupted', 'the run that began this reply is lost', 'yes')
  }

  #acknowledge(): void {
    const { run, read } = this.#inbox
    if (run !== 0) this.#link?.send('ack', { id: this.plan.request.id, run, next: read })
  }

  #forget({ id, fault, attempt }: Header<'result'>): void {
    const recorded = !fault || fault.code === 'cancelled' || (fault.ran === 'yes' && !['interrupted', 'gone'].includes(fault.code))
    if (!recorded || this.plan.request.kind === Kind.key) return
    const alone = this.#evidence.attempts === 1n && attempt === 1n && this.#cancelReason === undefined
    this.#link?.send('forget', alone ? { drop: id } : { bury: id })
  }

  #cancel(code: Code, reason: string): void {
    if (this.#outcome) return
    this.#cancelReason = clip(reason)
    this.#settle(this.#error(code, reason, this.#evidence.ran()))
    this.#notBefore = 0
    if (this.#evidence.attempts === 0n) this.#end(EMPTY)
    else if (this.#state !== 'dialling') void this.#advance()
  }

  #onCancelResult(result: Frame<'result'>): void {
    const code = result.fault?.code
    // A refusal leaves no record to stop a delayed REQUEST (R7, R15), and a REQUEST's `gone` does
    // not say that the run is over. So the CANCEL is repeated.
    if (code && (isRetryable(code) || (code === 'gone' && result.attempt > 0n))) return this.#backOff(code)
    this.#forget(result)
    this.#end(EMPTY)
  }

  #error(code: Code, message: string, ran: Ran, origin?: Code): WilcoError {
    return new WilcoError(code, `${this.plan.request.op} at ${this.plan.address}: ${message}`, ran, origin)
  }

  /** Tells the application, unless it has been told. */
  #settle(outcome: Buffer | WilcoError): void {
    this.#outcome ??= outcome
    this.#wake?.()
  }

  #end(outcome: Buffer | WilcoError): void {
    this.#settle(outcome)
    this.#state = 'over'
    this.#step.clear()
    this.#expiry.clear()
    this.#link?.waiters.delete(this.plan.request.asker)
    this.onOver(!(this.#outcome instanceof WilcoError))
  }
}
