import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { Readable } from 'node:stream'
import { test } from 'node:test'
import { generateKeyPairFromSeed } from '@libp2p/crypto/keys'
import { encodeFrame, readFrames, type Frame } from '../src/frames.js'
import { HEADERS } from '../src/headers.js'
import { childTrace, fingerprint, globalId, keyId, metaFingerprint, stepId } from '../src/ids.js'
import { createNode } from '../src/index.js'
import { DEFAULT_BODY } from '../src/limits.js'

function vectors<T>(file: string, list: string): T[] {
  const lists = JSON.parse(readFileSync(new URL(`../../../../spec/vectors/${file}.json`, import.meta.url), 'utf8')) as Record<string, T[]>
  assert.ok(lists[list]?.length, `${file}.json has no ${list}`)
  return lists[list]
}

async function read(hex: string, pieceSize = Infinity): Promise<Frame[]> {
  const bytes = Buffer.from(hex, 'hex')
  const pieces = []
  for (let at = 0; at < bytes.length; at += pieceSize) pieces.push(bytes.subarray(at, at + pieceSize))
  return Array.fromAsync(readFrames(Readable.from(pieces)[Symbol.asyncIterator](), DEFAULT_BODY, () => true))
}

/** A header as the vectors write it: with plain numbers, and no zero values. */
function plain(value: unknown): unknown {
  if (typeof value === 'bigint') return Number(value)
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map(plain)
  const entries = Object.entries(value).map(([name, inner]) => [name, plain(inner)] as const)
  return Object.fromEntries(entries.filter(([, inner]) => inner && (typeof inner !== 'object' || Object.keys(inner).length > 0)))
}

interface Vector { name: string; hex: string; type: number; header: object; body: string; canonical: boolean; code: string }

test('valid frames are read, whole or a byte at a time, and written back', async () => {
  for (const vector of vectors<Vector>('frames', 'valid')) {
    for (const pieceSize of [Infinity, 1]) {
      const [frame, ...rest] = await read(vector.hex, pieceSize)
      assert.ok(frame && rest.length === 0, vector.name)
      const { type, body, ...header } = frame
      assert.equal(type, Object.keys(HEADERS)[vector.type - 1], vector.name)
      assert.deepEqual(plain({ ...header, at: 0 }), vector.header, vector.name)
      assert.equal(body.toString('hex'), vector.body, vector.name)
      if (vector.canonical) assert.equal(encodeFrame(type, header, body).toString('hex'), vector.hex, vector.name)
    }
  }
})

test('frames of unknown types are skipped', async () => {
  for (const { name, hex } of vectors<Vector>('frames', 'skipped')) assert.deepEqual(await read(hex), [], name)
})

test('invalid frames are refused with their code', async () => {
  for (const { name, hex, code } of vectors<Vector>('frames', 'invalid')) await assert.rejects(read(hex), { code }, name)
})

test('an observed address must be text', async () => {
  await assert.rejects(read('0100000500000000a201010c01'), { code: 'protocol' })
})

test('keys, steps and fingerprints hash as the spec says', () => {
  for (const v of vectors<Record<'op' | 'key' | 'id', string>>('hashes', 'keys')) assert.equal(keyId(v.op, v.key), v.id)
  for (const v of vectors<Record<'caller' | 'parent' | 'name' | 'id', string>>('hashes', 'steps')) {
    assert.equal(stepId(v.caller, v.parent, v.name), v.id)
  }
  for (const v of vectors<Record<'op' | 'body' | 'fingerprint', string>>('hashes', 'fingerprints')) {
    assert.equal(fingerprint(v.op, Buffer.from(v.body, 'hex')), v.fingerprint)
  }
  for (const v of vectors<{ id: string; meta: Record<string, string>; fingerprint: string }>('hashes', 'metadata')) {
    assert.equal(metaFingerprint(v.id, v.meta), v.fingerprint)
  }
  for (const v of vectors<Record<'caller' | 'id' | 'global', string>>('hashes', 'global_ids')) assert.equal(globalId(v.caller, v.id), v.global)
})

test('a seed gives the peer ID that the spec says', async () => {
  for (const { seed, text } of vectors<Record<'seed' | 'text', string>>('identity', 'peers')) {
    const node = await createNode({ privateKey: await generateKeyPairFromSeed('Ed25519', Buffer.from(seed, 'hex')) })
    await node.close()
    assert.equal(node.peer, text)
  }
})

test("a child's trace is its parent's, or else the parent's request ID", () => {
  const [trace, span, id] = ['a'.repeat(32), 'b'.repeat(16), 'c'.repeat(32)]
  for (const good of [`00-${trace}-${span}-01`, `01-${trace}-${span}-01-more`]) {
    assert.match(childTrace(good, id), new RegExp(`^00-${trace}-(?!${span})[0-9a-f]{16}-01$`))
  }
  for (const bad of ['', 'junk', `ff-${trace}-${span}-01`, `00-${'0'.repeat(32)}-${span}-01`, `00-${trace}-${span}-01-more`]) {
    assert.match(childTrace(bad, id), new RegExp(`^00-${id}-`))
  }
})
