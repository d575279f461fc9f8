import { WilcoError } from './errors.js'

/** The steps that one run of a handler names (H8, H9). */
export class Steps {
  /** For each name, whether any of its calls so far succeeded. */
  readonly #succeeded = new Map<string, Promise<boolean>>()

  /** `elsewhere` is whether the request may have started at another peer. */
  constructor(private readonly elsewhere: boolean) {}

  /** Whether any step may have been sent. */
  get begun(): boolean {
    return this.#succeeded.size > 0
  }

  /**
   * Resolves at a call's turn, with the reason why it must not be sent, if any. The calls of a name
   * take turns, so that of several at once only one succeeds.
   */
  async turn(name: string, succeeds: Promise<boolean>): Promise<WilcoError | undefined> {
    const earlier = this.#succeeded.get(name) ?? Promise.resolve(false)
    this.#succeeded.set(name, earlier.then((done) => done || succeeds))
    const step = `the step ${JSON.stringify(name)}`
    if (await earlier) return new WilcoError('conflict', `${step} has already succeeded in this run; number the steps`, 'yes')
    return this.elsewhere ? new WilcoError('interrupted', `another peer may have taken ${step}; check its effect`) : undefined
  }
}
