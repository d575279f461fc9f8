/** One start of a handler: its deadline, its chunks, and what its end means (R7, R10, R16, R19, R21). */

import type { Body, Calls, Handler, Parent } from './api.js'
import { clip, Failure, TryLater, WilcoError } from './errors.js'
import { EMPTY, type Frame } from './frames.js'
import type { Fault } from './headers.js'
import { globalId, Kind } from './ids.js'
import { Outbox } from './outbox.js'
import type { Outcome, RequestRecord } from './record.js'
import { Steps } from './steps.js'
import { Alarm, now, wholeMs } from './time.js'

/** What a run needs of its node. */
export interface Surroundings {
  readonly maxBody: number
  calls(parent: Parent): Calls
  onPanic(thrown: unknown): void
}

/** Never rejects. The outcome is `busy` if the handler did nothing. */
export async function run(handler: Handler, request: Frame<'request'>, record: RequestRecord, deadline: number, node: Surroundings): Promise<Outcome> {
  const { id, op, hops, traceparent, meta, body } = request
  const { peer } = record
  const { signal } = (record.running = new AbortController())
  const outbox = (record.outbox = new Outbox(record.kind === Kind.call ? 0 : node.maxBody))
  const steps = new Steps(request.elsewhere)
  const expiry = new Alarm()
  expiry.set(deadline, () => record.stop('deadline', 'the deadline passed'))
  try {
    const reply = await handler({
      ...node.calls({ peer, header: request, deadline, signal, steps }),
      id, op, peer, hops, traceparent, meta, body, signal,
      globalId: globalId(peer, id),
      remainingMs: () => Math.max(Math.floor(deadline - now()), 0),
      write: async (chunk) => record.write(copy(chunk, node.maxBody)),
    })
    return { body: copy(reply ?? '', node.maxBody) }
  } catch (thrown) {
    const fault = judge(thrown, signal, outbox.count > 0, steps)
    if (fault.code === 'panic') queueMicrotask(() => node.onPanic(thrown))
    return { body: EMPTY, fault }
  } finally {
    expiry.clear()
  }
}

/** The record must not change with the handler's buffer. */
function copy(body: Body, limit: number): Buffer {
  const length = Buffer.byteLength(body)
  if (length > limit) throw new Failure(`a reply of ${length} bytes is over the limit of ${limit}; write it in chunks`, 'too_large')
  return Buffer.from(body)
}

function judge(thrown: unknown, signal: AbortSignal, hasStreamed: boolean, steps: Steps): Fault {
  const ran = 'yes'
  if (signal.aborted) {
    const { code, message } = signal.reason as WilcoError
    return { code, ran, message: clip(message) }
  }
  if (thrown instanceof TryLater) {
    if (hasStreamed) return { code: 'failed', ran, message: 'the handler gave up after part of its reply' }
    return { code: 'busy', ran: steps.begun ? 'unknown' : 'no', message: thrown.message, retry_after: wholeMs(thrown.retryAfterMs) }
  }
  if (thrown instanceof Failure) return { code: thrown.code, ran, message: clip(thrown.message) }
  if (thrown instanceof WilcoError) {
    // Its message names a peer and an operation, which are not the caller's business.
    const code = thrown.origin ?? thrown.code
    return { code: 'failed', ran, message: `a call further down failed: ${code}`, origin: { code } }
  }
  return { code: 'panic', ran, message: 'the handler crashed' }
}
