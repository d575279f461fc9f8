/** A caller whose answers come late, out of order or twice. There is no network, and no waiting. */

import assert from 'node:assert/strict'
import { test, type TestContext } from 'node:test'
import { setImmediate as turn } from 'node:timers/promises'
import { Call } from '../src/call.js'
import type { Code, Ran, WilcoError } from '../src/errors.js'
import type { Draft } from '../src/headers.js'
import { contentOf, Kind, randomId } from '../src/ids.js'
import { ATTEMPT_GROWTH, MAX_ATTEMPTS, MAX_BACKOFF, MiB, MIN_BACKOFF } from '../src/limits.js'
import type { Answer } from '../src/link.js'
import type { Network } from '../src/network.js'

const ATTEMPT_TIMEOUT = 2000
/** Longer than any wait between questions. */
const PAUSE = MAX_BACKOFF + ATTEMPT_GROWTH * ATTEMPT_TIMEOUT
const STEP = 50

/** The receiver of one call, played by the test. */
class Peer {
  readonly cancel = new AbortController()
  /** The whole reply, or the error's code and `ran`. */
  readonly outcome: Promise<string>
  readonly id = randomId()
  /** The newest question's header. */
  header: Draft<'attach'> = {}
  /** For the next link's HELLO. */
  idempotent = true
  former = ''
  readonly #questions: string[] = []
  readonly #call: Call
  ledger = randomId()

  constructor(private readonly t: TestContext, kind: number) {
    t.mock.timers.enable({ apis: ['setTimeout', 'Date'] })
    t.mock.method(performance, 'now', () => Date.now())
    t.mock.method(Math, 'random', () => 1) // Every back-off is the longest.
    const request = { id: this.id, asker: 1n, op: 'op', kind }
    const plan = { address: '', request, body: Buffer.alloc(0), signal: this.cancel.signal, maxUnread: MiB }
    const network = { connect: () => Promise.resolve(this.#link()) }
    this.#call = new Call(plan, network as unknown as Network, () => undefined)
    this.outcome = this.#read().catch(({ code, ran }: WilcoError) => `${code}, ran ${ran}`)
  }

  async #read(): Promise<string> {
    let reply = ''
    for await (const piece of this.#call.reply()) reply += String(piece)
    return reply
  }

  #link(): object {
    const send = (type: string, header?: Draft<'attach'>): void => {
      if (!header || type === 'ack' || type === 'forget') return
      this.header = header
      this.#questions.push(`${type} ${header.next ?? ''}`.trim())
    }
    const sendFresh = (type: string, header: () => object | undefined): void => send(type, header())
    const hello = { ledger: this.ledger, former: this.former, ops: [{ name: 'op', idempotent: this.idempotent }] }
    const liveness = { attemptTimeout: () => ATTEMPT_TIMEOUT }
    return { hello, liveness, maxBody: MiB, progressAt: 0, waiters: new Map(), send, sendFresh }
  }

  /** Lets time pass until the next question, and returns it, if one comes. */
  async question(within = PAUSE): Promise<string | undefined> {
    await turn()
    for (; within > 0 && this.#questions.length === 0; within -= STEP) {
      this.t.mock.timers.tick(STEP)
      await turn()
    }
    return this.#questions.shift()
  }

  async asked(question: string | undefined, within?: number): Promise<void> {
    assert.equal(await this.question(within), question)
  }

  async ends(outcome: string): Promise<void> {
    assert.equal(await Promise.race([this.outcome, turn('still waiting')]), outcome)
  }

  cut(ledger = this.ledger): void {
    this.ledger = ledger
    this.#call.lost(new Error('cut by the test'))
  }

  accept(running = false): void {
    this.#answer({ type: 'accepted', running })
  }

  chunk(seq: number, body: string, run = 1): void {
    this.#answer({ type: 'chunk', seq, run, cuts: [] }, body)
  }

  reply(body: string, chunks = 0, run = Math.min(chunks, 1)): void {
    this.#answer({ type: 'result', attempt: 0n, chunks, run }, body)
  }

  fault(attempt: number, code: Code, ran: Ran = 'no', retry_after = 0): void {
    this.#answer({ type: 'result', attempt: BigInt(attempt), chunks: 0, run: 0, fault: { code, ran, retry_after, message: '' } })
  }

  #answer(fields: object, body = ''): void {
    this.#call.answered({ id: this.id, body: Buffer.from(body), ...fields } as Answer)
  }
}

/** Starts a call, and leaves that many of its REQUESTs unanswered. */
async function call(t: TestContext, attempts = 1, kind: number = Kind.call): Promise<Peer> {
  const peer = new Peer(t, kind)
  while (attempts-- > 0) await peer.asked('request')
  return peer
}

/** Lets an attempt time out, when that many have before it. */
const backingOff = (peer: Peer, timeouts = 0): Promise<void> =>
  peer.asked(undefined, Math.min(2 ** timeouts, ATTEMPT_GROWTH) * ATTEMPT_TIMEOUT + MIN_BACKOFF / 2)

test("an earlier attempt that took the latest's place is retried", async (t) => {
  const peer = await call(t, 2)
  peer.accept()
  peer.fault(1, 'busy')
  await peer.asked('request')
  peer.reply('done')
  await peer.ends('done')
})

test('refusals count in any order', async (t) => {
  const peer = await call(t, 2)
  peer.fault(2, 'busy')
  peer.fault(1, 'busy')
  await peer.asked('request')
  peer.fault(3, 'denied')
  await peer.ends('denied, ran no')
})

test('an acceptance ends the back-off', async (t) => {
  const peer = await call(t)
  await backingOff(peer)
  peer.accept()
  await peer.asked(undefined)
})

test("an earlier attempt's refusal lengthens the back-off", async (t) => {
  const peer = await call(t, 2)
  await backingOff(peer, 1)
  peer.fault(1, 'busy', 'no', 5000)
  await peer.asked(undefined, 4900)
  await peer.asked('request')
})

test('an attempt that is refused late counts once', async (t) => {
  const peer = await call(t)
  for (let attempt = 1; attempt < MAX_ATTEMPTS; attempt++) {
    await backingOff(peer, attempt - 1)
    peer.fault(attempt, 'busy')
    await peer.asked('request')
  }
  peer.fault(MAX_ATTEMPTS, 'busy')
  await peer.ends('busy, ran no')
})

test('a chunk that a refusal overtook leaves no call waiting', async (t) => {
  const peer = await call(t, 2)
  peer.reply('b', 1)
  peer.fault(2, 'stale')
  peer.chunk(0, 'a')
  await peer.asked('attach 1')
  peer.reply('b', 1)
  await peer.ends('ab')
})

test('gone for a late REQUEST does not end the stream', async (t) => {
  const peer = await call(t, 2)
  peer.chunk(0, 'a')
  peer.fault(2, 'gone', 'yes')
  peer.chunk(1, 'b') // It was on its way, and so promises nothing.
  await peer.asked('attach 2')
  peer.reply('c', 2)
  await peer.ends('abc')
})

test('gone is final only for the chunk that is lacking', async (t) => {
  const peer = await call(t)
  peer.chunk(0, 'a')
  peer.cut()
  await peer.asked('attach 1')
  await peer.asked('attach 1')
  peer.chunk(1, 'b')
  peer.fault(0, 'gone', 'yes')
  await peer.asked('attach 2')
  peer.fault(0, 'gone', 'yes')
  await peer.ends('gone, ran yes')
})

for (const [code, ran] of [['interrupted', 'unknown'], ['denied', 'yes']] as const) {
  test(`a RESULT that overtook lost chunks gives way to ${code}`, async (t) => {
    const peer = await call(t)
    peer.reply('', 1)
    peer.cut()
    await peer.asked('attach 0')
    peer.fault(0, code, 'unknown')
    await peer.ends(`${code}, ran ${ran}`)
  })
}

test("a RESULT does not end another run's chunks", async (t) => {
  const peer = await call(t)
  peer.reply('old', 1)
  peer.chunk(0, 'new ', 2)
  peer.reply('end', 1, 2)
  await peer.ends('new end')
})

test('a cancel never passes part of a reply for the whole', async (t) => {
  const peer = await call(t)
  peer.chunk(0, 'head')
  peer.cancel.abort()
  peer.reply('tail', 1)
  await peer.ends('cancelled, ran yes')
})

for (const [attempt, code, ran] of [[2, 'gone', 'yes'], [0, 'not_found', 'no'], [1, 'busy', 'no']] as const) {
  test(`another question's ${code} does not settle a CANCEL`, async (t) => {
    const peer = await call(t, 2)
    peer.cancel.abort()
    await peer.asked('cancel')
    peer.fault(attempt, code, ran)
    peer.cut()
    await peer.asked('cancel')
  })
}

for (const [said, ran] of [['unknown', 'yes'], ['no', 'unknown']] as const) {
  test(`a start, then an ATTACH that is busy with ran ${said}, is ran ${ran}`, async (t) => {
    const peer = await call(t)
    peer.accept(true)
    peer.cut()
    await peer.asked('attach 0')
    peer.fault(0, 'busy', said)
    peer.cancel.abort()
    await peer.ends(`cancelled, ran ${ran}`)
  })
}

for (const code of ['denied', 'cancelled'] as const) {
  for (const ran of ['no', 'unknown'] as const) {
    test(`a new ledger's ${code} leaves a key at the old one's ran ${ran}`, async (t) => {
      const peer = await call(t, 1, Kind.key)
      peer.fault(1, 'draining', ran)
      peer.cut(randomId())
      await peer.asked('request')
      peer.fault(2, code)
      await peer.ends(`${code}, ran ${ran}`)
    })
  }
}

test('a repeated refusal is not the last', async (t) => {
  const peer = await call(t, 1, Kind.key)
  peer.fault(1, 'busy')
  await peer.asked('request')
  peer.fault(2, 'stale', 'unknown')
  peer.fault(1, 'busy')
  peer.cancel.abort()
  await peer.ends('cancelled, ran unknown')
})

for (const [kind, ran] of [[Kind.call, 'no'], [Kind.key, 'unknown']] as const) {
  test(`a call of kind ${kind} that ends while it waits after a refusal is ran ${ran}`, async (t) => {
    const peer = await call(t, 1, kind)
    peer.fault(1, 'busy', 'no', 5000)
    await peer.asked(undefined, 1000)
    peer.cancel.abort()
    await peer.ends(`cancelled, ran ${ran}`)
  })
}

test('a call gives up at once if retry_after outlasts it, when no attempt is unanswered', async (t) => {
  const peer = await call(t, 2, Kind.key)
  peer.fault(2, 'busy', 'no', 3_600_000)
  await peer.ends('still waiting')
  peer.fault(1, 'busy')
  await peer.ends('busy, ran no')
})

test('a call moves to a new ledger only if each attempt that may have run was idempotent', async (t) => {
  const peer = await call(t)
  for (const idempotent of [false, true]) {
    peer.idempotent = idempotent
    peer.cut()
    await peer.asked('request')
  }
  peer.cut(randomId())
  await peer.asked(undefined)
  await peer.ends('ledger_changed, ran unknown')
})

test('a call follows its stream to a renewed ledger, under the old ID', async (t) => {
  const peer = await call(t)
  const old = peer.ledger
  peer.chunk(0, 'a')
  peer.former = randomId() + old
  peer.cut(randomId())
  await peer.asked('attach 1')
  assert.equal(peer.header.ledger, old)
  peer.reply('b', 1)
  await peer.ends('ab')
})

test("a key's ATTACH and CANCEL give its content", async (t) => {
  const peer = await call(t, 1, Kind.key)
  const content = contentOf({ id: peer.id, op: 'op', kind: Kind.key }, Buffer.alloc(0))
  peer.accept()
  peer.cut()
  await peer.asked('attach 0')
  assert.deepEqual(peer.header.content, content)
  peer.cancel.abort()
  await peer.asked('cancel')
  assert.deepEqual(peer.header.content, content)
})

test('no later refusal takes back a key\'s "try later" that may have run', async (t) => {
  const peer = await call(t, 1, Kind.key)
  peer.fault(1, 'busy', 'unknown')
  await peer.asked('request')
  peer.fault(2, 'denied')
  await peer.ends('denied, ran unknown')
})
