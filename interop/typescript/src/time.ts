import { MAX_TIMEOUT } from './limits.js'

/** Milliseconds on a clock that never jumps (R13). */
export const now = (): number => performance.now()

/** A duration as it may travel: whole, and between 0 and the longest deadline. */
export const wholeMs = (ms: number): number => (ms > 0 ? Math.min(Math.ceil(ms), MAX_TIMEOUT) : 0)

const LONGEST_TIMEOUT = 2 ** 31 - 1

/** A timer that never fires early, and may be set further ahead than setTimeout's 24 days. */
export class Alarm {
  #timer?: NodeJS.Timeout

  /** Replaces whatever was set before. */
  set(at: number, ring: () => void): void {
    this.clear()
    const wait = Math.min(Math.max(Math.ceil(at - now()), 0), LONGEST_TIMEOUT)
    this.#timer = setTimeout(() => (now() < at ? this.set(at, ring) : ring()), wait)
  }

  clear(): void {
    clearTimeout(this.#timer)
  }
}
