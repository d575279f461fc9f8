/** IDs and hashes (§4), in lower-case hexadecimal. */

import { createHash, randomBytes, type Hash } from 'node:crypto'
import type { Content, Draft } from './headers.js'

export const Kind = { call: 0, key: 1, send: 2 } as const

function hash(...fields: (string | Uint8Array)[]): Hash {
  const sha = createHash('sha256')
  const length = Buffer.alloc(4)
  for (const field of fields) {
    length.writeUInt32BE(Buffer.byteLength(field))
    sha.update(length).update(field)
  }
  return sha
}

export const randomId = (): string => randomBytes(16).toString('hex')

export const keyId = (op: string, key: string): string => hash('wilco/1 key', op, key).digest('hex').slice(0, 32)

export const stepId = (caller: string, parent: string, name: string): string =>
  hash('wilco/1 step', caller, Buffer.from(parent, 'hex'), name).digest('hex').slice(0, 32)

export const globalId = (caller: string, id: string): string =>
  hash('wilco/1 global', caller, Buffer.from(id, 'hex')).digest('hex').slice(0, 32)

/** Splits a list of IDs that are packed end to end. */
export const unpack = (ids: string): string[] => ids.match(/.{32}/g) ?? []

export const fingerprint = (op: string, body: Uint8Array): string => hash('wilco/1 request', op).update(body).digest('hex')

const CREDENTIAL =
  /account|assertion|auth|bearer|cert|client-id|cookie|credential|customer|email|identity|jwt|key|login|organization|pass|principal|project|secret|session|tenant|token|user/
const HARMLESS = /idempotency|sec-fetch-|sec-websocket-key|user-agent/

function isSignificant(key: string): boolean {
  if (!key.startsWith('http.')) return !key.startsWith('wilco.')
  const header = key.slice('http.'.length).toLowerCase().replaceAll('_', '-')
  return CREDENTIAL.test(header) && !HARMLESS.test(header)
}

export function metaFingerprint(id: string, meta: Readonly<Record<string, string>>): string {
  // The order of UTF-8 is not that of JavaScript's strings.
  const pairs = Object.entries(meta).filter(([key]) => isSignificant(key)).sort(([a], [b]) => Buffer.from(a).compare(Buffer.from(b)))
  return hash('wilco/1 metadata', Buffer.from(id, 'hex'), ...pairs.flat()).digest('hex')
}

export function contentOf({ id = '', op = '', kind, meta = {} }: Draft<'request'>, body: Uint8Array): Content {
  return { body: fingerprint(op, body), meta: kind === Kind.key ? metaFingerprint(id, meta) : undefined }
}

export const isOpName = (op: string): boolean => /^[\w./:-]{1,128}$/.test(op)

export const badOpName = (op: string): string =>
  `${JSON.stringify(op)} is not an operation's name: use 1 to 128 of A-Z a-z 0-9 . _ - / :`

const TRACEPARENT = /^(?!ff|00.{54})[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})[\da-f]{16}-([\da-f]{2})(?:-|$)/

/** The traceparent of a new span in the parent's trace (H3). */
export function childTrace(traceparent: string, parentId: string): string {
  const [, trace = parentId, flags = '00'] = TRACEPARENT.exec(traceparent) ?? []
  return `00-${trace}-${randomBytes(8).toString('hex')}-${flags}`
}
