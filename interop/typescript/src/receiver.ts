/** Answers questions from the ledger, and starts handlers: the state table of §5. */

import { randomInt } from 'node:crypto'
import type { Operation } from './api.js'
import { clip, type Code, type Ran } from './errors.js'
import { EMPTY, type Frame } from './frames.js'
import type { Content, Draft } from './headers.js'
import { contentOf, Kind, unpack } from './ids.js'
import { Ledger } from './ledger.js'
import { ACCEPT_AFTER, KEY_RETENTION, MAX_META, MAX_PATH } from './limits.js'
import type { Host, Link, Question } from './link.js'
import { refuse, RequestRecord, type Follower, type Outcome } from './record.js'
import { run, type Surroundings } from './run.js'
import { now, wholeMs } from './time.js'

export interface Settings extends Surroundings {
  readonly ops: ReadonlyMap<string, Operation>
  readonly allow: ReadonlySet<string>
  readonly maxRecords: number
  readonly grace: number
}

/** Without `ran`, R19 decides it. */
type Refusal = readonly [code: Code, message: string, ran?: Ran]
const FULL: Refusal = ['busy', 'the ledger is full']
const NOT_FOUND: Refusal = ['not_found', 'there is no record of this request']

/** Why a REQUEST is refused whatever the ledger holds. */
function vet({ path, meta, hops }: Frame<'request'>): Refusal | undefined {
  if (path.length > MAX_PATH) return ['bad_request', `a path of ${path.length} is over the limit of ${MAX_PATH}`]
  const size = Buffer.byteLength(Object.entries(meta).flat().join(''))
  if (size > MAX_META) return ['too_large', `metadata of ${size} bytes is over the limit of ${MAX_META}`]
  return hops === 0 ? ['hop_limit', 'the chain of calls is too long'] : undefined
}

/** Why a question is about another request than the record's (R4). */
function compare(recorded: Content, asked: Content): Refusal | undefined {
  const differs = (part: keyof Content): boolean => Boolean(recorded[part] && asked[part] && recorded[part] !== asked[part])
  if (differs('body')) return ['conflict', 'this ID or key was used with another operation or body']
  return differs('meta') ? ['conflict', 'this key was used with other metadata', 'unknown'] : undefined
}

export class Receiver implements Host {
  readonly maxBody: number
  readonly #ledger: Ledger
  readonly #liveness = { instance: BigInt(randomInt(1, 2 ** 32)) }

  constructor(private readonly settings: Settings) {
    this.maxBody = settings.maxBody
    this.#ledger = new Ledger(settings.maxRecords, settings.grace)
  }

  hello(peer: string): Draft<'hello'> {
    const { ops, grace } = this.settings
    const hello = { version: 1, limits: { body: this.maxBody } }
    if (ops.size === 0) return hello
    const trusted = this.#trusts(peer)
    const granted = [...(trusted ? ops : [])].map(([name, op]) => ({ name, timeout: wholeMs(op.timeoutMs ?? 0), idempotent: op.idempotent }))
    return { ...hello, ledger: this.#ledger.id, liveness: this.#liveness, retention: { grace, keys: KEY_RETENTION }, trusted, ops: granted }
  }

  receive(link: Link, frame: Question): void {
    if (frame.type === 'forget') return this.#forget(link.peer, frame)
    const record = this.#ledger.get(link.peer, frame.id)
    if (frame.type === 'ack') return record?.acknowledge(frame.run, frame.next)

    const isRequest = frame.type === 'request'
    const isKeyed = isRequest && frame.kind === Kind.key
    const next = isRequest ? 0 : frame.type === 'attach' ? frame.next : Infinity
    const follower = { link, id: frame.id, asker: frame.asker, attempt: isRequest ? frame.attempt : 0n, next }
    if (!this.#trusts(link.peer)) {
      return refuse(follower, { code: 'denied', ran: isRequest && !isKeyed ? 'no' : 'unknown', message: `${link.peer} is not allowed here` })
    }
    if (frame.ledger !== this.#ledger.id) {
      return refuse(follower, { code: 'ledger_changed', ran: 'unknown', message: 'the ledger that was addressed is lost' })
    }
    const refusal = isRequest ? this.#request(follower, frame, record)
      : compare(record?.content ?? {}, frame.content) ??
        (frame.type === 'attach' ? this.#attach(follower, frame, record) : this.#cancel(follower, frame, record))
    if (!refusal) return
    const [code, message, ran] = refusal
    const mayHaveRun = isRequest ? isKeyed && record && code !== 'conflict' : code !== 'not_found' // R19, R4, R15
    refuse(follower, { code, message, ran: ran ?? (mayHaveRun ? 'unknown' : 'no') })
  }

  close(): void {
    this.#ledger.close()
  }

  #trusts(peer: string): boolean {
    return this.settings.ops.size > 0 && this.settings.allow.has(peer)
  }

  #request(follower: Follower, request: Frame<'request'>, known?: RequestRecord): Refusal | void {
    const { link } = follower
    const age = link.age(request.stamp, request.at)
    if (age < 0 || age > this.settings.grace) {
      link.ping()
      return ['stale', `the stamp is not from the last ${this.settings.grace} ms`]
    }
    const refusal = vet(request)
    if (refusal) return refusal
    const op = this.settings.ops.get(request.op)
    if (!op) return ['unknown_operation', clip(`there is no operation ${JSON.stringify(request.op)}`)]

    const content = contentOf(request, request.body)
    const deadline = request.at + wholeMs(request.remaining)
    if (known) {
      const conflict = compare(known.content, content)
      if (conflict) return conflict
      this.#ledger.retain(known, deadline)
      return known.answer(follower)
    }
    if (deadline <= now()) return ['deadline', 'the deadline passed before the start']
    const record = new RequestRecord(link.peer, request.id, request.kind, content)
    if (!this.#ledger.claim(record, request.body.length)) return FULL
    record.answer(follower, true)
    const slow = setTimeout(() => record.accept(follower), ACCEPT_AFTER)
    void run(op.handler, request, record, deadline, this.settings).then((outcome) => {
      clearTimeout(slow)
      this.#finish(record, outcome, deadline)
    })
  }

  #attach(follower: Follower, attach: Frame<'attach'>, record?: RequestRecord): Refusal | void {
    if (!record) return NOT_FOUND
    if (attach.run === 0 || !record.outbox || attach.run === record.outbox.run) return record.answer(follower)
    refuse(follower, { code: 'interrupted', ran: 'yes', message: 'the record is of another run' })
  }

  #cancel(follower: Follower, { id, reason, remaining, kind, at }: Frame<'cancel'>, known?: RequestRecord): Refusal | void {
    if (known) {
      known.answer(follower)
      return known.stop('cancelled', reason)
    }
    if (remaining === 0) return NOT_FOUND
    const record = new RequestRecord(follower.link.peer, id, kind)
    if (!this.#ledger.claim(record, 0)) return FULL
    record.answer(follower, true)
    this.#finish(record, { body: EMPTY, fault: { code: 'cancelled', ran: 'no', message: clip(reason) } }, at + wholeMs(remaining))
  }

  #forget(peer: string, frame: Frame<'forget'>): void {
    for (const how of ['bury', 'drop'] as const) {
      for (const id of unpack(frame[how])) {
        const record = this.#ledger.get(peer, id)
        if (!record?.outcome || record.kind === Kind.key) continue
        record.bury()
        if (how === 'drop') this.#ledger.delete(record)
        else this.#ledger.resize(record, 0)
      }
    }
  }

  #finish(record: RequestRecord, outcome: Outcome, deadline: number): void {
    record.finish(outcome)
    if (outcome.fault?.code === 'busy') return this.#ledger.delete(record) // A refusal is not recorded (R7).
    if (record.kind === Kind.key) record.expires = Math.max(record.expires, now() + KEY_RETENTION)
    this.#ledger.retain(record, deadline)
    this.#ledger.resize(record, outcome.body.length + (record.outbox?.held ?? 0))
  }
}
