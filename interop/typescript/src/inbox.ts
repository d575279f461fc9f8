import type { Frame } from './frames.js'
import { ACK_EVERY, cost } from './limits.js'

/** Puts the chunks of a reply in order, once each, and holds them until they are read (S2). */
export class Inbox {
  /** The run whose chunks these are, or 0. */
  run = 0
  /** The first chunk that is lacking. Those before it count as having reached the application. */
  next = 0
  /** The first chunk that has not been read. */
  read = 0
  /** The cost of the chunks that are held. */
  held = 0
  readonly #chunks = new Map<number, Buffer>()
  #unacknowledged = 0

  /** Turns to a run, unless part of another has been passed on (S3). */
  follow(run: number): boolean {
    if (run === this.run) return true
    if (this.next > 0) return false
    this.run = run
    this.held = 0
    this.#chunks.clear()
    return true
  }

  add({ seq, cuts, body }: Pick<Frame<'chunk'>, 'seq' | 'cuts' | 'body'>): void {
    for (const length of [...cuts, body.length]) {
      const chunk = body.subarray(0, length)
      if (seq >= this.next && !this.#chunks.has(seq)) {
        this.#chunks.set(seq, chunk)
        this.held += cost(chunk)
      }
      body = body.subarray(length)
      seq++
    }
    while (this.#chunks.has(this.next)) this.next++
  }

  /** Returns the next chunk, if it is here, and calls `acknowledge` when an ACK is due (S4). */
  take(acknowledge: () => void): Buffer | undefined {
    const chunk = this.#chunks.get(this.read)
    if (!chunk) return undefined
    this.#chunks.delete(this.read++)
    this.held -= cost(chunk)
    this.#unacknowledged += cost(chunk)
    if (this.#unacknowledged >= ACK_EVERY) {
      this.#unacknowledged = 0
      acknowledge()
    }
    return chunk
  }
}
