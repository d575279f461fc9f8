import { MAX_MESSAGE } from './limits.js'

export const CODES = [
  'failed', 'panic', 'cancelled', 'deadline', 'interrupted', 'gone', 'bad_request', 'too_large',
  'busy', 'draining', 'stale', 'not_found', 'denied', 'unknown_operation', 'conflict',
  'ledger_changed', 'hop_limit', 'deadlock',
  'unreachable', 'wrong_peer', 'protocol', 'circuit_open', 'invalid_reply', 'closed',
] as const
export type Code = (typeof CODES)[number]

/** Whether the handler started. Only `no` makes it safe to ask again under a new ID. */
export type Ran = 'no' | 'yes' | 'unknown'

export const isRetryable = (code: Code): boolean => ['busy', 'draining', 'stale', 'not_found'].includes(code)

/** How a call failed. The message may be a peer's text: escape it before you show it. */
export class WilcoError extends Error {
  override readonly name = 'WilcoError'

  /** `origin` is the code with which the failure began, if that was further down a chain. */
  constructor(readonly code: Code, message: string, readonly ran: Ran = 'unknown', readonly origin?: Code) {
    super(message)
  }
}

/** Thrown by a handler to fail with a message for its caller. */
export class Failure extends Error {
  override readonly name = 'Failure'

  constructor(message: string, readonly code: 'failed' | 'bad_request' | 'too_large' = 'failed') {
    super(message)
  }
}

/** Thrown by a handler that has done nothing, so that the same request may start again. */
export class TryLater extends Error {
  override readonly name = 'TryLater'

  constructor(readonly retryAfterMs = 0) {
    super('the handler did nothing; try later')
  }
}

export const messageOf = (thrown: unknown): string => (Error.isError(thrown) ? thrown.message : String(thrown))

/** Cuts a message or reason to the limit of §9. */
export function clip(text: string): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(MAX_MESSAGE)).read)
}
