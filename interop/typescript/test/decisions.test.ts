import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Dialler } from '../src/dialler.js'
import { Evidence } from '../src/evidence.js'
import { Kind } from '../src/ids.js'
import { Inbox } from '../src/inbox.js'
import { DIAL_LIMIT, MiB } from '../src/limits.js'
import type { Link } from '../src/link.js'
import { Liveness } from '../src/liveness.js'
import { Outbox } from '../src/outbox.js'

const [link, otherLink] = [{}, {}]

test('ran is no only once every attempt has been refused', () => {
  const evidence = new Evidence(Kind.call)
  assert.equal(evidence.ran(), 'no')
  const [first, second] = [evidence.sent(link), evidence.sent(link)]
  evidence.refused(second, { code: 'busy', ran: 'no' })
  evidence.refused(0n, { code: 'not_found', ran: 'no' })
  assert.equal(evidence.ran(), 'unknown')
  evidence.refused(first, { code: 'busy', ran: 'no' })
  assert.equal(evidence.ran(), 'no')
})

test('a key may have run before it is sent, and only a fresh refusal says that it has not', () => {
  const evidence = new Evidence(Kind.key)
  assert.equal(evidence.ran(), 'unknown')
  evidence.refused(evidence.sent(link), { code: 'stale', ran: 'unknown' })
  assert.equal(evidence.ran(), 'unknown')
  const refusal = { code: 'busy', ran: 'no' } as const
  evidence.refused(evidence.sent(link), refusal)
  assert.deepEqual([evidence.ran(refusal), evidence.ran()], ['no', 'unknown'])
})

test('a cancel before the start proves nothing if a crash could have lost the claim', () => {
  const evidence = new Evidence(Kind.call)
  const cancelled = { code: 'cancelled', ran: 'no' } as const
  evidence.sent(link, false)
  assert.equal(evidence.conclude(0n, cancelled, otherLink), 'no')
  evidence.sent(link, true)
  assert.equal(evidence.conclude(0n, cancelled, link), 'no')
  assert.equal(evidence.conclude(0n, cancelled, otherLink), 'unknown')
})

test('chunks are read in order and once each, and bind the call to their run', () => {
  const inbox = new Inbox()
  const take = (): string | undefined => inbox.take(() => undefined)?.toString()
  inbox.follow(7)
  inbox.add({ seq: 1, cuts: [2], body: Buffer.from('bbc') })
  assert.equal(take(), undefined)
  inbox.add({ seq: 0, cuts: [1], body: Buffer.from('abb') })
  assert.deepEqual([take(), take(), take(), take()], ['a', 'bb', 'c', undefined])
  assert.equal(inbox.held, 0)
  assert.equal(inbox.follow(8), false)
})

test('a keyed reply is kept whole up to the limit, and is then held to the window', () => {
  const outbox = new Outbox(4 * MiB)
  for (let i = 0; i < 4; i++) outbox.add(Buffer.alloc(MiB))
  outbox.acknowledge(1)
  assert.deepEqual([outbox.first, outbox.full], [0, false])
  outbox.add(Buffer.alloc(MiB))
  assert.deepEqual([outbox.first, outbox.full], [1, true])
  outbox.acknowledge(99)
  assert.deepEqual([outbox.first, outbox.count, outbox.full], [5, 5, false])
})

/** The verdicts on a silent link that is checked every 100 ms. */
function verdicts(liveness: Liveness, from: number, to: number, waiting: boolean): string[] {
  const times = Array.from({ length: (to - from) / 100 + 1 }, (_, i) => from + i * 100)
  return times.flatMap((at) => [liveness.check(at, waiting, false)].filter(Boolean).map((verdict) => `${at} ${verdict}`))
}

test('a silent link is probed and given up only while calls wait', () => {
  assert.deepEqual(verdicts(new Liveness(0), 100, 1800, true), ['400 ping', '800 ping', '1200 ping', '1600 ping', '1800 dead'])
  assert.deepEqual(verdicts(new Liveness(0), 100, 20_000, false), ['15000 ping'])
})

test('a run of frames draws a PONG after each silence of 400 ms, and a lone frame none', () => {
  const liveness = new Liveness(0)
  const pongs = [5000, 5100, 5300, 5500, 5800, 5900, 9000].filter((at) => {
    const due = liveness.tookIn(at)
    if (due) liveness.sent(at)
    return due
  })
  assert.deepEqual(pongs, [5100, 5500, 5900])
})

test('a process that was paused probes again before it judges', () => {
  assert.deepEqual(verdicts(new Liveness(0), 60_000, 60_300, true), ['60000 ping'])
})

test('the silence limit and the attempt timeout follow the round trip', () => {
  for (const [rtt, limits] of [[20, [1800, 2200]], [3000, [15_400, 18_000]], [20_000, [30_000, 30_400]]] as const) {
    const liveness = new Liveness(0)
    liveness.sample(rtt)
    assert.deepEqual([liveness.silenceLimit(0), liveness.attemptTimeout(0)], limits)
    assert.equal(verdicts(liveness, 100, limits[0], true).find((verdict) => verdict.endsWith('dead')), `${limits[0]} dead`)
  }
})

test('a false verdict doubles the silence limit for a minute, and a late return does not', () => {
  const [first, soon, late] = [new Liveness(0), new Liveness(0), new Liveness(0)]
  verdicts(first, 100, 1800, true)
  soon.inherit(first, 2000)
  late.inherit(first, 31_000)
  assert.deepEqual([soon.silenceLimit(61_000), soon.silenceLimit(62_000), late.silenceLimit(31_000)], [3600, 1800, 1800])
})

test('a dial goes on past its limit, and the first link wins', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] })
  const dials: ((link: Link) => void)[] = []
  const dialler = new Dialler(() => new Promise((resolve) => dials.push(resolve)))
  const close = t.mock.fn()
  const older = {} as Link
  const newer = { close: (error: Error): void => void close(error) } as Link
  const first = dialler.connect()
  t.mock.timers.tick(DIAL_LIMIT)
  await assert.rejects(first, /no answer to a dial/)
  const second = dialler.connect()
  dials[0]?.(older)
  assert.equal(await second, older)
  dials[1]?.(newer)
  assert.equal(await dialler.connect(), older)
  assert.equal(close.mock.callCount(), 1)
})

test('only the same process gets the benefit of a false verdict', async (t) => {
  t.mock.method(performance, 'now', () => 2000)
  for (const [instance, limit] of [[7n, 3600], [8n, 1800]] as const) {
    const links = [7n, instance].map((instance) => ({ hello: { liveness: { instance } }, liveness: new Liveness(0) }) as Link)
    const dialler = new Dialler(() => Promise.resolve(links.shift() as Link))
    const first = await dialler.connect()
    first.error = new Error(verdicts(first.liveness, 100, 1800, true).at(-1))
    assert.equal((await dialler.connect()).liveness.silenceLimit(2000), limit)
  }
})
