import { randomInt } from 'node:crypto'
import { cost, MAX_ITEMS, MAX_KEPT_CHUNKS, WINDOW } from './limits.js'

/** The chunks of one run that a receiver still keeps (S4 to S6). */
export class Outbox {
  readonly run = randomInt(1, 2 ** 32)
  /** The first chunk that is kept. */
  first = 0
  /** The cost of the chunks that are kept. */
  held = 0
  #chunks: Uint8Array[] = []
  #written = 0
  #acknowledged = 0

  /** Every chunk is kept for as long as they add up to no more than `keepAll` bytes. */
  constructor(private readonly keepAll: number) {}

  get count(): number {
    return this.first + this.#chunks.length
  }

  /** Whether the handler is to be held back. */
  get full(): boolean {
    return !this.#keepsAll && this.held >= WINDOW
  }

  get #keepsAll(): boolean {
    return this.#written <= this.keepAll && this.count <= MAX_KEPT_CHUNKS
  }

  add(chunk: Uint8Array): void {
    this.#chunks.push(chunk)
    this.#written += chunk.length
    this.held += cost(chunk)
    this.acknowledge(0)
  }

  acknowledge(next: number): void {
    this.#acknowledged = Math.max(this.#acknowledged, Math.min(next, this.count))
    if (this.#keepsAll || this.#acknowledged === this.first) return
    for (const chunk of this.#chunks.splice(0, this.#acknowledged - this.first)) this.held -= cost(chunk)
    this.first = this.#acknowledged
  }

  /** The chunks from `seq` that fit one frame of `size` bytes, but at least one if there is one. */
  batch(seq: number, size: number): Uint8Array[] {
    const batch: Uint8Array[] = []
    for (let i = seq - this.first; batch.length < MAX_ITEMS; i++) {
      const chunk = this.#chunks[i]
      if (!chunk || ((size -= chunk.length) < 0 && batch.length > 0)) break
      batch.push(chunk)
    }
    return batch
  }
}
