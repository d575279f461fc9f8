import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Evidence } from '../src/evidence.js'
import { Kind } from '../src/ids.js'
import { Inbox } from '../src/inbox.js'
import { MiB } from '../src/limits.js'
import { Liveness } from '../src/liveness.js'
import { Outbox } from '../src/outbox.js'

const [link, otherLink] = [{}, {}]

test('ran is no only once every attempt has been refused', () => {
  const evidence = new Evidence(Kind.call)
  assert.equal(evidence.ran, 'no')
  const [first, second] = [evidence.sent(link), evidence.sent(link)]
  evidence.refused(second, { code: 'busy', ran: 'no' })
  evidence.refused(0n, { code: 'not_found', ran: 'no' })
  assert.equal(evidence.ran, 'unknown')
  evidence.refused(first, { code: 'busy', ran: 'no' })
  assert.equal(evidence.ran, 'no')
})

test('a key may have run before it is sent, and its last refusal decides', () => {
  const evidence = new Evidence(Kind.key)
  assert.equal(evidence.ran, 'unknown')
  evidence.refused(evidence.sent(link), { code: 'stale', ran: 'unknown' })
  assert.equal(evidence.ran, 'unknown')
  evidence.refused(evidence.sent(link), { code: 'busy', ran: 'no' })
  assert.equal(evidence.ran, 'no')
})

test('a cancel before the start proves nothing if a crash could have lost the claim', () => {
  const evidence = new Evidence(Kind.call)
  const cancelled = { code: 'cancelled', ran: 'no' } as const
  evidence.sent(link)
  assert.equal(evidence.conclude(0n, cancelled, link, false), 'no')
  assert.equal(evidence.conclude(0n, cancelled, otherLink, true), 'no')
  assert.equal(evidence.conclude(0n, cancelled, otherLink, false), 'unknown')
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
