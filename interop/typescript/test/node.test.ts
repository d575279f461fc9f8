import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { test, type TestContext } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { encodeFrame } from '../src/frames.js'
import { randomId } from '../src/ids.js'
import { createNode, Failure, TryLater, WilcoError, type Node, type Options, type Request } from '../src/index.js'
import { MiB, PROBE_AFTER } from '../src/limits.js'
import { PROTOCOL, type Host, type Link } from '../src/link.js'
import { Network } from '../src/network.js'

const listen = '/ip4/127.0.0.1/udp/0/quic-v1'

// The nodes share this process, and their clock stops while it does, so a busy machine makes none of them late.
let clock = 0
setInterval(() => (clock += 10), 10).unref()
performance.now = () => clock

async function start(t: TestContext, options?: Options): Promise<Node & { to: string }> {
  const node = await createNode(options)
  t.after(node.close)
  return { ...node, to: node.addresses[0] ?? '' }
}

/** A caller, and the address of a receiver that allows it. */
async function pair(t: TestContext, ops: Options['ops'], options?: Options): Promise<[Node, string]> {
  const caller = await start(t)
  return [caller, (await start(t, { listen, allow: [caller.peer], ops, ...options })).to]
}

/** A link to a peer that hands each question to `receive`. */
async function bareLink(t: TestContext, receive: Host['receive'] = () => undefined): Promise<Link> {
  const host: Host = { maxBody: MiB, hello: () => ({ version: 1, ledger: randomId() }), receive }
  const [dialler, listener] = [await Network.start(host, []), await Network.start(host, [listen])]
  t.after(() => Promise.all([dialler.close(), listener.close()]))
  return dialler.connect(String(listener.libp2p.getMultiaddrs()[0]))
}

test("the README's example prints what it says", async () => {
  const cwd = new URL('../../', import.meta.url)
  const [, code = '', output] = /```js\n(.*?\/\/ ([^\n]*)\n.*?)```/s.exec(readFileSync(new URL('README.md', cwd), 'utf8')) ?? []
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', code], { cwd })
  assert.equal(stdout, `${output}\n`)
})

test('bodies of every size come back whole', async (t) => {
  const [caller, to] = await pair(t, { echo: ({ body }) => body })
  await Promise.all([0, 1, 65_536, 65_537, 3 * MiB].map(async (size) => {
    const body = randomBytes(size)
    assert.ok(body.equals(await caller.call(to, 'echo', body)))
  }))
})

test('a key runs once, and refuses another body', async (t) => {
  let runs = 0
  const [caller, to] = await pair(t, { count: () => String(++runs) })
  const replies = await Promise.all([1, 2, 3].map(() => caller.call(to, 'count', 'x', { key: 'k' })))
  assert.deepEqual(replies.map(String), ['1', '1', '1'])
  await assert.rejects(caller.call(to, 'count', 'y', { key: 'k' }), { code: 'conflict', ran: 'no' })
})

test('a handler that did nothing is started again', async (t) => {
  let starts = 0
  const [caller, to] = await pair(t, { shy: () => (++starts < 3 ? Promise.reject(new TryLater(10)) : 'now') })
  assert.equal(String(await caller.call(to, 'shy')), 'now')
})

test('a call that is refused every time gives up with that refusal', async (t) => {
  const [caller, to] = await pair(t, { never: () => Promise.reject(new TryLater()) })
  t.mock.method(Math, 'random', () => 0) // No back-off.
  await assert.rejects(caller.call(to, 'never'), { code: 'busy', ran: 'no', message: /10 attempts/ })
})

test('each failure has its code, and says whether the handler ran', async (t) => {
  const panics: unknown[] = []
  const ops = { fail: () => Promise.reject(new Failure('no stock')), panic: () => Promise.reject(new Error('secret')), big: () => 'x'.repeat(2000) }
  const [caller, to] = await pair(t, ops, { maxBody: 1024, onPanic: (thrown) => panics.push(thrown) })
  const stranger = await start(t)
  await assert.rejects(caller.call(to, 'fail'), { code: 'failed', ran: 'yes', message: /no stock/ })
  await assert.rejects(caller.call(to, 'panic'), { code: 'panic', ran: 'yes', message: /^(?!.*secret)/ })
  assert.equal(panics.length, 1)
  await assert.rejects(caller.call(to, 'big'), { code: 'too_large', ran: 'yes' })
  await assert.rejects(caller.call(to, 'fail', 'x'.repeat(1025)), { code: 'too_large', ran: 'no' })
  await assert.rejects(caller.call(to, 'other'), { code: 'unknown_operation', ran: 'no' })
  await assert.rejects(caller.call(to, 'a b'), { code: 'bad_request', ran: 'no' })
  await assert.rejects(caller.call('nowhere', 'fail'), { code: 'bad_request', ran: 'no' })
  await assert.rejects(caller.call(to.replace(/\w+$/, stranger.peer), 'fail'), { code: 'wrong_peer', ran: 'no' })
  await assert.rejects(stranger.call(to, 'fail'), { code: 'denied', ran: 'no' })
  await caller.close()
  await assert.rejects(caller.call(to, 'fail'), { code: 'closed', ran: 'no' })
})

test('a stream longer than the window arrives in order', async (t) => {
  const [caller, to] = await pair(t, {
    async count({ write }) {
      for (let i = 0; i < 100; i++) await write(Buffer.alloc(i % 2 ? 100_000 : 10, i))
    },
  })
  const firsts = []
  for await (const chunk of caller.stream(to, 'count')) firsts.push(chunk[0])
  assert.deepEqual(firsts, [...Array(100).keys()])
})

test('a chain carries one deadline, trace and cancel', async (t) => {
  const reached = Promise.withResolvers<Request>()
  const first = await start(t)
  const middle = await start(t, { listen, allow: [first.peer], ops: { pass: ({ call, body }) => call(String(body), 'wait') } })
  const wait = async (request: Request): Promise<void> => {
    reached.resolve(request)
    await once(request.signal, 'abort')
  }
  const last = await start(t, { listen, allow: [middle.peer], ops: { wait } })
  const cancel = new AbortController()
  const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`
  const call = first.call(middle.to, 'pass', last.to, { timeoutMs: 50_000, traceparent, signal: cancel.signal })

  const request = await reached.promise
  assert.ok(request.remainingMs() <= 40_000)
  assert.deepEqual([request.hops, request.traceparent.slice(0, 35)], [15, traceparent.slice(0, 35)])
  const told = once(request.signal, 'abort')
  cancel.abort('enough')
  await assert.rejects(call, { code: 'cancelled' })
  await told
  assert.equal((request.signal.reason as Error).message, 'enough')
})

test('of several calls with one step name at once, one succeeds', async (t) => {
  let charges = 0
  const first = await start(t)
  const pay = async ({ call, body }: Request): Promise<string> => {
    const outcomes = [1, 2, 3].map(() => call(String(body), 'charge', '', { step: 'pay' }).then(String, (error: WilcoError) => `${error.code} ${error.ran}`))
    return (await Promise.all(outcomes)).join()
  }
  const middle = await start(t, { listen, allow: [first.peer], ops: { pay } })
  const last = await start(t, { listen, allow: [middle.peer], ops: { charge: () => String(++charges) } })
  assert.equal(String(await first.call(middle.to, 'pay', last.to)), '1,conflict yes,conflict yes')
})

test('a full ledger refuses new work, keeps room for another peer, and still replays', async (t) => {
  const [greedy, other] = [await start(t), await start(t)]
  const { to } = await start(t, { listen, allow: [greedy.peer, other.peer], maxRecords: 5, ops: { echo: ({ body }) => body } })
  for (const key of 'abcd') await greedy.call(to, 'echo', key, { key })
  t.mock.method(Math, 'random', () => 0) // No back-off.
  await assert.rejects(greedy.call(to, 'echo'), { code: 'busy', message: /the ledger is full/ })
  assert.equal(String(await other.call(to, 'echo', 'room')), 'room')
  assert.equal(String(await greedy.call(to, 'echo', 'a', { key: 'a' })), 'a')
})

test('a CANCEL is repeated if the handler then says "try later"', async (t) => {
  const [started, repeated] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()]
  let cancels = 0
  const receive: Host['receive'] = (link, frame) => {
    if (frame.type === 'request') started.resolve()
    if (frame.type !== 'cancel') return
    if (++cancels > 1) return repeated.resolve()
    link.send('result', { id: frame.id, asker: frame.asker, attempt: 1n, fault: { code: 'busy', ran: 'no' } })
  }
  const ledger = randomId()
  const listener = await Network.start({ maxBody: MiB, hello: () => ({ version: 1, ledger }), receive }, [listen])
  t.after(() => listener.close())
  const cancel = new AbortController()
  const call = (await start(t)).call(String(listener.libp2p.getMultiaddrs()[0]), 'shy', '', { signal: cancel.signal })
  await started.promise
  cancel.abort()
  await assert.rejects(call, { code: 'cancelled' })
  await repeated.promise
})

test('a run of short frames draws an unprompted PONG, and PONGs draw none', async (t) => {
  const link = await bareLink(t)
  for (const end = clock + 2 * PROBE_AFTER; clock < end; await sleep(20)) link.send('pong', {})
  assert.equal(link.progressAt, 0)
  for (const end = clock + 50 * PROBE_AFTER; clock < end && link.progressAt === 0; await sleep(20)) link.send('forget', {})
  assert.ok(link.progressAt > 0)
})

test('a reset is not taken for the clean end of a stream', async (t) => {
  const read = Promise.withResolvers<Link>()
  const bulk = await (await bareLink(t, read.resolve)).connection.newStream(PROTOCOL)
  // The whole frame shows that the listener has read this write, and so is inside the next frame.
  bulk.send(Buffer.concat([encodeFrame('forget', {}), encodeFrame('ping', {}).subarray(0, 3)]))
  const listener = await read.promise
  bulk.abort(new Error('on purpose'))
  await listener.closed
  assert.ok(!(listener.error instanceof WilcoError), 'the listener took the reset for a breach')
})
