/** Answers questions from the ledger, and starts handlers: the state table of §5. */

import type { Operation } from './api.js'
import { clip, type Code } from './errors.js'
import { EMPTY, type Frame } from './frames.js'
import type { Draft } from './headers.js'
import { fingerprint, Kind } from './ids.js'
import { Ledger } from './ledger.js'
import { ACCEPT_AFTER, KEY_RETENTION, MAX_META, MAX_PATH } from './limits.js'
import type { Host, Link, Question } from './link.js'
import { refuse, RequestRecord, type Asker, type Outcome } from './record.js'
import { Run, type Surroundings } from './run.js'
import { now, wholeMs } from './time.js'

export interface Settings extends Surroundings {
  readonly ops: ReadonlyMap<string, Operation>
  readonly allow: ReadonlySet<string>
  readonly maxRecords: number
  readonly grace: number
}

type Refusal = readonly [code: Code, message: string]
const FULL: Refusal = ['busy', 'the ledger is full']
const NOT_FOUND: Refusal = ['not_found', 'there is no record of this request']

/** Why a REQUEST is refused whatever the ledger holds. */
function vet({ path, meta, hops }: Frame<'request'>): Refusal | undefined {
  if (path.length > MAX_PATH) return ['bad_request', `a path of ${path.length} is over the limit of ${MAX_PATH}`]
  const size = Buffer.byteLength(Object.entries(meta).flat().join(''))
  if (size > MAX_META) return ['too_large', `metadata of ${size} bytes is over the limit of ${MAX_META}`]
  return hops === 0 ? ['hop_limit', 'the chain of calls is too long'] : undefined
}

export class Receiver implements Host {
  readonly maxBody: number
  readonly #ledger: Ledger

  constructor(private readonly settings: Settings) {
    this.maxBody = settings.maxBody
    this.#ledger = new Ledger(settings.maxRecords)
  }

  hello(peer: string): Draft<'hello'> {
    const { ops, grace } = this.settings
    const hello = { version: 1, limits: { body: this.maxBody } }
    if (ops.size === 0) return hello
    const trusted = this.#trusts(peer)
    const granted = [...(trusted ? ops : [])].map(([name, op]) => ({ name, timeout: wholeMs(op.timeoutMs ?? 0), idempotent: op.idempotent }))
    return { ...hello, ledger: this.#ledger.id, retention: { grace, keys: KEY_RETENTION }, trusted, ops: granted }
  }

  receive(link: Link, frame: Question): void {
    if (frame.type === 'forget') return this.#forget(link.peer, frame)
    const record = this.#ledger.get(link.peer, frame.id)
    if (frame.type === 'ack') return record?.acknowledge(frame.run, frame.next)

    const isRequest = frame.type === 'request'
    const isKeyed = isRequest && frame.kind === Kind.key
    const asker = { link, id: frame.id, asker: frame.asker, attempt: isRequest ? frame.attempt : 0n }
    if (!this.#trusts(link.peer)) {
      return refuse(asker, { code: 'denied', ran: isRequest && !isKeyed ? 'no' : 'unknown', message: `${link.peer} is not allowed here` })
    }
    if (frame.ledger !== this.#ledger.id) {
      return refuse(asker, { code: 'ledger_changed', ran: 'unknown', message: 'the ledger that was addressed is lost' })
    }
    const refusal = isRequest ? this.#request(asker, frame, record)
      : frame.type === 'attach' ? this.#attach(asker, frame, record)
      : this.#cancel(asker, frame, record)
    if (!refusal) return
    const [code, message] = refusal
    const mayHaveRun = isRequest ? isKeyed && record && code !== 'conflict' : code === 'busy' // R19, R15
    refuse(asker, { code, message, ran: mayHaveRun ? 'unknown' : 'no' })
  }

  close(): void {
    this.#ledger.close()
  }

  #trusts(peer: string): boolean {
    return this.settings.ops.size > 0 && this.settings.allow.has(peer)
  }

  #request(asker: Asker, request: Frame<'request'>, record?: RequestRecord): Refusal | undefined {
    const age = asker.link.age(request.stamp, request.at)
    if (age < 0 || age > this.settings.grace) {
      asker.link.ping()
      return ['stale', `the stamp is not from the last ${this.settings.grace} ms`]
    }
    const refusal = vet(request)
    if (refusal) return refusal
    const op = this.settings.ops.get(request.op)
    if (!op) return ['unknown_operation', clip(`there is no operation ${JSON.stringify(request.op)}`)]

    const print = fingerprint(request.op, request.body)
    const deadline = request.at + wholeMs(request.remaining)
    if (record) {
      if ((record.fingerprint ?? print) !== print) return ['conflict', 'this ID or key was used with another operation or body']
      this.#retain(record, deadline)
      record.answer(asker, 0)
    } else {
      if (deadline <= now()) return ['deadline', 'the deadline passed before the start']
      if (!this.#ledger.hasRoom(asker.link.peer, request.body.length)) return FULL
      void this.#start(asker, request, op, new RequestRecord(request.kind, print), deadline)
    }
    return undefined
  }

  async #start(asker: Asker, request: Frame<'request'>, op: Operation, record: RequestRecord, deadline: number): Promise<void> {
    const { peer } = asker.link
    const run = new Run(record, this.settings)
    this.#ledger.set(peer, asker.id, record, request.body.length)
    record.answer(asker, 0, true)
    const slow = setTimeout(() => record.accept(asker), ACCEPT_AFTER)
    const outcome = await run.perform(op.handler, peer, request, deadline)
    clearTimeout(slow)
    if (outcome.fault?.code === 'busy') this.#ledger.delete(peer, asker.id)
    else this.#keep(asker, record, outcome, deadline)
    record.finish(outcome)
  }

  #attach(asker: Asker, { run, next }: Frame<'attach'>, record?: RequestRecord): Refusal | undefined {
    if (!record) return NOT_FOUND
    if (run !== 0 && record.outbox && run !== record.outbox.run) {
      refuse(asker, { code: 'interrupted', ran: 'yes', message: 'the record is of another run' })
    } else record.answer(asker, next)
    return undefined
  }

  #cancel(asker: Asker, { reason, remaining, kind, at }: Frame<'cancel'>, record?: RequestRecord): Refusal | undefined {
    if (record) {
      record.answer(asker, Infinity)
      record.handler?.cancel(reason)
      return undefined
    }
    if (remaining === 0) return NOT_FOUND
    if (!this.#ledger.hasRoom(asker.link.peer, 0)) return FULL
    const tombstone = new RequestRecord(kind)
    const outcome: Outcome = { body: EMPTY, fault: { code: 'cancelled', ran: 'no', message: clip(reason) } }
    this.#keep(asker, tombstone, outcome, at + wholeMs(remaining))
    tombstone.answer(asker, Infinity, true)
    tombstone.finish(outcome)
    return undefined
  }

  #forget(peer: string, frame: Frame<'forget'>): void {
    for (const how of ['bury', 'drop'] as const) {
      for (const id of frame[how].match(/.{32}/g) ?? []) {
        const record = this.#ledger.get(peer, id)
        if (!record?.outcome || record.kind === Kind.key) continue
        record.bury()
        if (how === 'drop') this.#ledger.delete(peer, id)
        else this.#ledger.set(peer, id, record, 0)
      }
    }
  }

  /** Books a record that is ending. */
  #keep({ link, id }: Asker, record: RequestRecord, outcome: Outcome, deadline: number): void {
    this.#ledger.set(link.peer, id, record, outcome.body.length + (record.outbox?.held ?? 0))
    if (record.kind === Kind.key) record.expires = Math.max(record.expires, now() + KEY_RETENTION)
    this.#retain(record, deadline)
  }

  /** Makes a record outlast a caller's deadline as §4 says. */
  #retain(record: RequestRecord, deadline: number): void {
    record.expires = Math.max(record.expires, deadline + this.settings.grace + (record.kind === Kind.send ? KEY_RETENTION : 0))
  }
}
