import { DEAD_AFTER, IDLE_PROBE, MAX_SILENCE, PROBE_AFTER, RAISED_HALF_LIFE } from './limits.js'

/** Decides when a link is probed or given up (P3, P4, C4). It has no clock and does no I/O. */
export class Liveness {
  #silentSince = 0
  #heard = 0
  #sent = 0
  #tookIn = -Infinity
  #probed: number
  #checked: number
  #srtt?: number
  #rttvar = 0
  #raised = { limit: 0, at: 0 }
  /** The limit by which the link was judged dead, if it was. */
  #verdict?: number

  constructor(at: number) {
    this.#probed = this.#checked = this.#silentSince = at
  }

  /** Takes in a round trip, as in RFC 6298. */
  sample(rtt: number): void {
    this.#rttvar = this.#srtt === undefined ? rtt / 2 : 0.75 * this.#rttvar + 0.25 * Math.abs(this.#srtt - rtt)
    this.#srtt = 0.875 * (this.#srtt ?? rtt) + 0.125 * rtt
  }

  /** Learns from the previous link to the same process, whose verdict may have been false. */
  inherit(earlier: Liveness, at: number): void {
    const verdict = at - earlier.#heard <= MAX_SILENCE ? earlier.#verdict : undefined
    this.#raised = verdict ? { limit: Math.min(2 * verdict, MAX_SILENCE), at } : earlier.#raised
  }

  silenceLimit(at: number): number {
    const measured = PROBE_AFTER + 3 * (this.#srtt ?? 0) + 4 * this.#rttvar
    const raised = this.#raised.limit / 2 ** Math.floor((at - this.#raised.at) / RAISED_HALF_LIFE)
    return Math.min(Math.max(DEAD_AFTER, measured, raised), MAX_SILENCE)
  }

  /** This outlasts the silence limit, so no attempt times out while a probe is overdue. */
  attemptTimeout(at: number): number {
    return Math.max(Math.min(2 * ((this.#srtt ?? 0) + 4 * this.#rttvar), MAX_SILENCE), this.silenceLimit(at) + PROBE_AFTER)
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
    const limit = this.silenceLimit(at)
    if (silence >= limit) {
      this.#verdict = limit
      return 'dead'
    }
    // The slow probe goes out on a busy link too, where it keeps both sides' stamps fresh.
    if (at - this.#probed >= (silence >= PROBE_AFTER ? PROBE_AFTER : IDLE_PROBE)) {
      this.#probed = at
      return 'ping'
    }
    return reading && this.#heard > this.#sent && at - this.#sent >= PROBE_AFTER ? 'pong' : undefined
  }
}
