/** The headers of spec/wilco.cddl, under the same names. */

import { bool, hex, list, meta, oneOf, orAbsent, struct, text, uint, where, wide, type Input, type Value } from './cbor.js'
import { CODES } from './errors.js'

const id = where(hex, (value) => /^(?!0+$).{32}$/.test(value), 'an ID is not 16 bytes, or is all zero')
const ids = where(hex, (value) => value.length % 32 === 0, 'a list of IDs is not a multiple of 16 bytes')
const fingerprint = where(hex, (value) => value.length === 64, 'a fingerprint is not 32 bytes')
const kind = where(uint, (value) => value <= 2, 'kind is over 2')
const runOrZero = where(uint, (value) => value < 2 ** 32, 'run is over 32 bits')
const run = where(runOrZero, (value) => value > 0, 'run is 0')
const code = oneOf(CODES)

const fault = struct({
  code: [1, code, 'required'],
  ran: [2, oneOf(['no', 'yes', 'unknown']), 'required'],
  message: [3, text],
  retry_after: [4, uint],
  origin: [5, orAbsent(struct({ code: [1, code, 'required'], peer: [2, text], op: [3, text] }))],
  deliberate: [6, bool],
})

const content = struct({ body: [1, fingerprint], meta: [2, fingerprint] })

const about = { id: [1, id, 'required'], asker: [2, wide] } as const
const question = { ...about, ledger: [3, id, 'required'] } as const
const ping = struct({ nonce: [1, wide], stamp: [2, wide] })

/** In the order of their frame types, from 1. */
export const HEADERS = {
  hello: struct({
    version: [1, uint, 'required'],
    features: [2, list(text)],
    requires: [3, list(text)],
    stamp: [4, wide],
    ledger: [5, id],
    limits: [6, struct({ body: [1, uint], header: [2, uint], hops: [3, uint], peer_bytes: [4, uint], node_bytes: [5, uint] })],
    liveness: [7, struct({ interval: [1, uint], dead_after: [2, uint], instance: [3, wide] })],
    retention: [8, struct({ grace: [1, uint], keys: [2, uint] })],
    trusted: [9, bool],
    ops: [10, list(struct({ name: [1, text, 'required'], timeout: [2, uint], idempotent: [3, bool] }))],
    addrs: [11, list(text)],
    observed: [12, text],
    former: [13, ids],
  }),
  request: struct({
    ...question,
    op: [4, text],
    remaining: [5, uint],
    attempt: [6, where(wide, (value) => value > 0, 'attempt is 0'), 'required'],
    stamp: [7, wide],
    hops: [8, uint],
    kind: [9, kind],
    traceparent: [10, text],
    tracestate: [11, text],
    path: [12, list(wide)],
    meta: [13, meta],
    elsewhere: [14, bool],
  }),
  accepted: struct({ ...about, running: [3, bool] }),
  chunk: struct({ ...about, run: [3, run, 'required'], seq: [4, uint], cuts: [5, list(uint)] }),
  ack: struct({ id: about.id, run: [3, run, 'required'], next: [4, uint] }),
  result: where(
    struct({
      ...about,
      attempt: [3, wide],
      fault: [4, orAbsent(fault)],
      replayed: [5, bool],
      queued: [6, uint],
      worked: [7, uint],
      chunks: [8, uint],
      run: [9, runOrZero],
      meta: [10, meta],
    }),
    (result) => result.chunks === 0 || result.run > 0,
    'a RESULT has chunks and no run',
  ),
  attach: struct({ ...question, next: [4, uint], run: [5, runOrZero], content: [7, content] }),
  cancel: struct({ ...question, reason: [4, text], remaining: [5, uint], kind: [6, kind], content: [7, content] }),
  forget: struct({ drop: [1, ids], bury: [2, ids] }),
  ping,
  pong: ping,
  goaway: struct({ code: [1, code, 'required'], message: [2, text] }),
}

export type FrameType = keyof typeof HEADERS
/** A header as it is read, with every key. */
export type Header<T extends FrameType> = Value<(typeof HEADERS)[T]>
/** A header as it is written, where zero values may be left out. */
export type Draft<T extends FrameType> = Input<(typeof HEADERS)[T]>
export type Fault = Input<typeof fault>
/** The fingerprints of a request. One that is absent or empty matches any (R4). */
export type Content = Input<typeof content>
