import { Kind, randomId } from './ids.js'
import { KEY_RETENTION, NODE_BYTES, PEER_BYTES } from './limits.js'
import type { RequestRecord } from './record.js'
import { now } from './time.js'

const SWEEP_EVERY = 1000

/** The records of every peer, in memory. None is evicted before its time (R8). */
export class Ledger {
  readonly id = randomId()
  readonly #records = new Map<string, RequestRecord>()
  readonly #usage = new Map<string, { records: number; bytes: number }>()
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_EVERY).unref()
  #bytes = 0

  constructor(private readonly maxRecords: number, private readonly grace: number) {}

  get(peer: string, id: string): RequestRecord | undefined {
    return this.#records.get(peer + id)
  }

  /** Adds a record if there is room. A peer may hold four for each that is free, which leaves some for the others. */
  claim(record: RequestRecord, bytes: number): boolean {
    const used = this.#usageOf(record)
    const isFull = used.bytes + bytes > PEER_BYTES || this.#bytes + bytes > NODE_BYTES
    if (isFull || used.records >= 4 * (this.maxRecords - this.#records.size)) return false
    this.#records.set(record.peer + record.id, record)
    used.records++
    this.resize(record, bytes)
    return true
  }

  /** Makes a record outlast a caller's deadline as §4 says. */
  retain(record: RequestRecord, deadline: number): void {
    record.expires = Math.max(record.expires, deadline + this.grace + (record.kind === Kind.send ? KEY_RETENTION : 0))
  }

  /** Restates how many bytes of request or reply a record holds. */
  resize(record: RequestRecord, bytes: number): void {
    this.#usageOf(record).bytes += bytes - record.bytes
    this.#bytes += bytes - record.bytes
    record.bytes = bytes
  }

  delete(record: RequestRecord): void {
    this.resize(record, 0)
    this.#usageOf(record).records--
    this.#records.delete(record.peer + record.id)
  }

  close(): void {
    clearInterval(this.#sweeper)
    for (const record of this.#records.values()) record.stop('cancelled', 'the node is closing')
  }

  #usageOf({ peer }: RequestRecord): { records: number; bytes: number } {
    return this.#usage.getOrInsert(peer, { records: 0, bytes: 0 })
  }

  #sweep(): void {
    const at = now()
    for (const record of this.#records.values()) if (record.outcome && record.expires < at) this.delete(record)
  }
}
