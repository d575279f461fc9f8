/** Turns what the application asks for into calls, alone or as links of a chain (§6). */

import { Call, type Plan } from './call.js'
import { WilcoError } from './errors.js'
import type { Body, CallOptions, Calls, Parent } from './api.js'
import { badOpName, childTrace, isOpName, keyId, Kind, randomId, stepId } from './ids.js'
import { DEFAULT_BODY, MAX_HOPS, MAX_MARGIN, MAX_META } from './limits.js'
import { parseAddress, type Network } from './network.js'
import { now } from './time.js'

function check(condition: boolean, problem: string): asserts condition {
  if (!condition) throw new WilcoError('bad_request', problem, 'no')
}

function identify(op: string, { key, step }: CallOptions, parent?: Parent): { id: string; kind: number } {
  check(key !== '' && step !== '', 'a key or step must not be empty')
  if (step === undefined) return key === undefined ? { id: randomId(), kind: Kind.call } : { id: keyId(op, key), kind: Kind.key }
  check(parent !== undefined && key === undefined, 'a step is for a call that a handler makes with no key')
  return { id: stepId(parent.peer, parent.header.id, step), kind: Kind.key }
}

/** What a child takes from its parent (H1 to H3, H5). */
function inherit({ header, deadline }: Parent, timeout = Infinity): { timeout: number; chain: Partial<Plan['request']> } {
  const { id, hops, traceparent, tracestate, path } = header
  const left = Math.max(deadline - now(), 0)
  return {
    timeout: Math.min(timeout, Math.floor(left - Math.min(left / 5, MAX_MARGIN))),
    chain: { hops: Math.min(hops, MAX_HOPS) - 1, traceparent: childTrace(traceparent, id), tracestate, path },
  }
}

export class Caller {
  readonly #calls = new Set<Call>()
  #askers = 0n
  #closed = false

  constructor(private readonly network: Network, private readonly maxBody: number) {}

  /** The ways to call, for the application or for a running request. */
  for(parent?: Parent): Calls {
    const stream: Calls['stream'] = (to, op, body = '', options = {}) => this.#stream(to, op, body, options, parent)
    return { stream, call: (to, op, ...rest) => this.#join(op, stream(to, op, ...rest)) }
  }

  close(): void {
    this.#closed = true
    for (const call of this.#calls) call.fail('closed', 'this node was closed')
  }

  async *#stream(to: string, op: string, body: Body, options: CallOptions, parent?: Parent): AsyncGenerator<Buffer, void> {
    const { timeoutMs, traceparent, step } = options
    check(isOpName(op), badOpName(op))
    check(timeoutMs === undefined || timeoutMs >= 0, `timeoutMs is ${timeoutMs}; it must be 0 or more`)
    const { timeout, chain } = parent ? inherit(parent, timeoutMs) : { timeout: timeoutMs, chain: { hops: MAX_HOPS, traceparent } }
    const request: Plan['request'] = { ...chain, ...identify(op, options, parent), op, asker: ++this.#askers }
    const trace = Buffer.byteLength([request.traceparent, request.tracestate].join(''))
    check(trace <= MAX_META, `a trace context of ${trace} bytes is over the limit of ${MAX_META}`)
    if (this.#closed) throw new WilcoError('closed', 'this node was closed', request.kind === Kind.key ? 'unknown' : 'no')
    const succeeded = Promise.withResolvers<boolean>()
    const plan: Plan = {
      address: parseAddress(to),
      request,
      body: Buffer.from(body), // Every attempt must send the same bytes, whatever becomes of the original (C1).
      timeout,
      signal: AbortSignal.any([options.signal, parent?.signal].filter((signal) => signal !== undefined)),
      maxUnread: 4 * Math.max(this.maxBody, DEFAULT_BODY),
      step: step === undefined ? undefined : parent?.steps.turn(step, succeeded.promise),
    }
    const call: Call = new Call(plan, this.network, (success) => {
      this.#calls.delete(call)
      succeeded.resolve(success)
    })
    this.#calls.add(call)
    yield* call.reply()
  }

  async #join(op: string, reply: AsyncIterable<Buffer>): Promise<Buffer> {
    const pieces: Buffer[] = []
    let length = 0
    for await (const piece of reply) {
      length += piece.length
      if (length > this.maxBody) {
        throw new WilcoError('too_large', `the reply of ${op} is over ${this.maxBody} bytes; read it with stream()`, 'yes')
      }
      pieces.push(piece)
    }
    return Buffer.concat(pieces)
  }
}
