/** The program that the conformance runner drives, as interop/README.md describes it. */

import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { createNode, Failure, TryLater, WilcoError, type Handler, type Node, type Request } from '../src/index.js'

interface Settings { allow?: string[]; grace_ms?: number; max_records?: number; max_body?: number }
interface Command {
  do: 'call' | 'cancel' | 'release'
  id: string
  to: string
  op: string
  body?: string
  timeout_ms?: number
  key?: string
  traceparent?: string
  pause?: boolean
  reason?: string
}
interface Forward { to: string; op: string; body?: string; step?: string; times?: number; then?: string }

const emit = (event: string, fields: object): boolean => process.stdout.write(JSON.stringify({ event, ...fields }) + '\n')

/** What waits for a `release`, by the ID of a call or request. */
const gates = new Map<string, PromiseWithResolvers<void>>()
const cancels = new Map<string, AbortController>()

const released = (id: string): Promise<void> => gates.getOrInsertComputed(id, () => Promise.withResolvers()).promise

const aborted = async (signal: AbortSignal): Promise<unknown> => signal.aborted || once(signal, 'abort')

function waiter(stubborn: boolean): Handler {
  return async ({ id, body, signal }) => {
    const stopped = aborted(signal).then(() => emit('stop', { id, reason: (signal.reason as Error).message }))
    if (stubborn) await released(id)
    else await Promise.race([released(id), stopped.then(() => signal.throwIfAborted())])
    return body
  }
}

const handlers: Record<string, Handler> = {
  echo: ({ body }) => body,
  idempotent: ({ body }) => body,
  block: waiter(false),
  stubborn: waiter(true),
  fail: () => Promise.reject(new Failure('as asked')),
  panic: () => Promise.reject(new Error('as asked')),
  later: () => Promise.reject(new TryLater()),
  async stream(request) {
    const { count = 0, size = 0, then } = JSON.parse(request.body.toString()) as { count?: number; size?: number; then?: string }
    for (let i = 0; i < count; i++) await request.write(Buffer.alloc(size, i % 256))
    return handlers[then ?? '']?.({ ...request, body: Buffer.alloc(0) })
  },
  async forward(request) {
    const { to, op, body, step, times, then } = JSON.parse(request.body.toString()) as Forward
    let reply: Buffer = Buffer.alloc(0)
    for (let i = 0; i < (times || 1); i++) reply = await reported(request.id, request.call(to, op, body, { step: step || undefined }))
    return handlers[then || 'echo']?.({ ...request, body: reply })
  },
}

/** Emits `done` when a call ends. */
async function reported<T>(id: string, call: Promise<T>): Promise<T> {
  try {
    const reply = await call
    emit('done', { id })
    return reply
  } catch (error) {
    if (error instanceof WilcoError) emit('done', { id, code: error.code, ran: error.ran, message: error.message })
    throw error
  }
}

function announced(handler: Handler): Handler {
  return (request: Request) => {
    const { id, op, peer, hops, traceparent } = request
    void released(id) // A release may come before the handler waits for it.
    emit('start', { id, op, peer, hops, traceparent, remaining_ms: request.remainingMs() })
    return handler(request)
  }
}

async function start({ allow, grace_ms, max_records, max_body }: Settings): Promise<Node> {
  const ops = Object.entries(handlers).map(([name, handler]) => {
    return [name, { handler: announced(handler), ...(name === 'idempotent' && { idempotent: true, timeoutMs: 7000 }) }] as const
  })
  const node = await createNode({
    listen: '/ip4/127.0.0.1/udp/0/quic-v1',
    ops: Object.fromEntries(ops),
    allow: allow ?? [],
    graceMs: grace_ms || undefined,
    maxRecords: max_records || undefined,
    maxBody: max_body || undefined,
    onPanic: () => undefined,
  })
  emit('ready', { peer: node.peer, addr: node.addresses[0]?.replace(/\/p2p\/.*/, '') })
  return node
}

async function call(node: Node, { id, to, op, body = '', timeout_ms, key, traceparent, pause }: Command): Promise<void> {
  const cancel = new AbortController()
  const { signal } = cancel
  cancels.set(id, cancel)
  const resumed = pause ? Promise.race([released(id), aborted(signal)]) : undefined
  const options = { timeoutMs: timeout_ms || undefined, key: key || undefined, traceparent, signal }
  const read = async (): Promise<void> => {
    for await (const piece of node.stream(to, op, Buffer.from(body ?? '', 'base64'), options)) {
      emit('data', { id, data: piece.toString('base64') })
      await resumed
    }
  }
  try {
    await reported(id, read())
  } catch (error) {
    if (!(error instanceof WilcoError)) throw error
  } finally {
    cancels.delete(id)
  }
}

let node: Node | undefined
for await (const line of createInterface({ input: process.stdin })) {
  if (!node) {
    node = await start(JSON.parse(line) as Settings)
    continue
  }
  const command = JSON.parse(line) as Command
  if (command.do === 'call') void call(node, command)
  else if (command.do === 'cancel') cancels.get(command.id)?.abort(command.reason ?? '')
  else gates.get(command.id)?.resolve()
}
await node?.close()
