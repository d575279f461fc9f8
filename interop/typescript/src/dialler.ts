import { DIAL_LIMIT, PATH_MEMORY, SETUP_TIMEOUT } from './limits.js'
import type { Link } from './link.js'
import { now } from './time.js'

/**
 * The link to one address, and the dials that bring it (L2). Calls share a dial, and wait for it until
 * the dial limit. It then goes on beside the next one, and the first link wins. The older dial reaches a
 * peer that is distant or busy, and the newer one a peer that has only just come back.
 */
export class Dialler {
  /** The latest, even if it has closed. */
  #link?: Link
  /** What calls wait on: the end of any dial, or the dial limit. */
  #outcome?: PromiseWithResolvers<Link>
  #limit = DIAL_LIMIT
  #used = now()

  constructor(private readonly dial: () => Promise<Link>) {}

  /** Whether it holds nothing that is worth keeping. Every dial has ended by then. */
  get expired(): boolean {
    return !this.#open && now() - this.#used > PATH_MEMORY
  }

  async connect(): Promise<Link> {
    this.#used = now()
    return this.#open ?? this.#outcome?.promise ?? this.#start()
  }

  get #open(): Link | undefined {
    return this.#link?.error ? undefined : this.#link
  }

  #start(): Promise<Link> {
    const began = now()
    const outcome = (this.#outcome = Promise.withResolvers<Link>())
    const timer = setTimeout(() => outcome.reject(new Error(`no answer to a dial within ${Math.round(this.#limit)} ms`)), this.#limit)
    this.dial().then((link) => this.#adopt(link, now() - began), (error: unknown) => this.#outcome?.reject(error))
    return outcome.promise.finally(() => {
      clearTimeout(timer)
      this.#outcome = undefined
    })
  }

  #adopt(link: Link, took: number): void {
    if (this.#open) return link.close(new Error('another dial was quicker'))
    const instance = link.hello?.liveness.instance
    if (instance && instance === this.#link?.hello?.liveness.instance) link.liveness.inherit(this.#link.liveness, now())
    this.#link = link
    this.#limit = Math.min(Math.max(DIAL_LIMIT, 2 * took), SETUP_TIMEOUT)
    this.#outcome?.resolve(link)
  }
}
