import { DEAD_AFTER, IDLE_PROBE, PROBE_AFTER } from './limits.js'

/** Decides when a link is probed or given up (P3, P4). It has no clock and does no I/O. */
export class Liveness {
  #silentSince = 0
  #heard = 0
  #sent = 0
  #tookIn = -Infinity
  #probed: number
  #checked: number

  constructor(at: number) {
    this.#probed = this.#checked = this.#silentSince = at
  }

  heard(at: number): void {
    this.#heard = this.#silentSince = at
  }

  sent(at: number): void {
    this.#sent = at
  }

  /** Notes a whole frame of a call, and says whether a PONG is due. One frame alone is no backlog. */
  tookIn(at: number): boolean {
    const inRun = at - this.#tookIn < DEAD_AFTER
    this.#tookIn = at
    return inRun && at - this.#sent >= PROBE_AFTER
  }

  /** To be called several times in each PROBE_AFTER. `reading` is whether a frame has arrived in part. */
  check(at: number, waiting: boolean, reading: boolean): 'ping' | 'pong' | 'dead' | undefined {
    // Silence says nothing about the peer while nobody asked, or while this process was paused.
    if (!waiting) this.#silentSince = at
    else if (at - this.#checked > PROBE_AFTER) this.#silentSince = Math.max(this.#silentSince, at - PROBE_AFTER)
    this.#checked = at

    const silence = at - this.#silentSince
    if (silence >= DEAD_AFTER) return 'dead'
    // The slow probe goes out on a busy link too, where it keeps both sides' stamps fresh.
    if (at - this.#probed >= (silence >= PROBE_AFTER ? PROBE_AFTER : IDLE_PROBE)) {
      this.#probed = at
      return 'ping'
    }
    return reading && this.#heard > this.#sent && at - this.#sent >= PROBE_AFTER ? 'pong' : undefined
  }
}
