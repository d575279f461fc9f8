import { randomId } from './ids.js'
import { NODE_BYTES, PEER_BYTES } from './limits.js'
import type { RequestRecord } from './record.js'
import { now } from './time.js'

const SWEEP_EVERY = 1000

interface Account {
  readonly entries: Map<string, { record: RequestRecord; bytes: number }>
  bytes: number
}

/** The records of every peer, in memory. None is evicted before its time (R8). */
export class Ledger {
  readonly id = randomId()
  readonly #accounts = new Map<string, Account>()
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_EVERY).unref()
  #records = 0
  #bytes = 0

  constructor(private readonly maxRecords: number) {}

  get(peer: string, id: string): RequestRecord | undefined {
    return this.#accounts.get(peer)?.entries.get(id)?.record
  }

  /** A peer may hold four records for each that is free, which leaves room for the others. */
  hasRoom(peer: string, bytes: number): boolean {
    const { entries, bytes: held } = this.#account(peer)
    return entries.size < 4 * (this.maxRecords - this.#records) && held + bytes <= PEER_BYTES && this.#bytes + bytes <= NODE_BYTES
  }

  /** Stores a record, or restates how many bytes of request or reply it holds. */
  set(peer: string, id: string, record: RequestRecord, bytes: number): void {
    this.delete(peer, id)
    const account = this.#account(peer)
    account.entries.set(id, { record, bytes })
    this.#count(account, 1, bytes)
  }

  delete(peer: string, id: string): void {
    const account = this.#account(peer)
    const entry = account.entries.get(id)
    if (!entry) return
    account.entries.delete(id)
    this.#count(account, -1, -entry.bytes)
  }

  close(): void {
    clearInterval(this.#sweeper)
    for (const { entries } of this.#accounts.values()) {
      for (const { record } of entries.values()) record.handler?.cancel('the node is closing')
    }
  }

  #account(peer: string): Account {
    const account = this.#accounts.get(peer) ?? { entries: new Map(), bytes: 0 }
    this.#accounts.set(peer, account)
    return account
  }

  #count(account: Account, records: number, bytes: number): void {
    account.bytes += bytes
    this.#bytes += bytes
    this.#records += records
  }

  #sweep(): void {
    const at = now()
    for (const [peer, { entries }] of this.#accounts) {
      for (const [id, { record }] of entries) if (record.outcome && record.expires < at) this.delete(peer, id)
    }
  }
}
