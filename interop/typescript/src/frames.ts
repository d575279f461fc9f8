/** Frames to bytes and back (§2). */

import { encode } from 'cborg'
import { must, Reader, type Type } from './cbor.js'
import { WilcoError } from './errors.js'
import { HEADERS, type Draft, type FrameType, type Header } from './headers.js'
import { MAX_HEADER } from './limits.js'
import { now } from './time.js'

/** `at` is when the header arrived (P6, R10). */
export type Frame<T extends FrameType = FrameType> = { [K in T]: Header<K> & { type: K; body: Buffer; at: number } }[T]

export const EMPTY: Buffer = Buffer.alloc(0)
const TYPES = Object.keys(HEADERS) as FrameType[]
const PREFIX = 8

export function encodeFrame<T extends FrameType>(type: T, draft: Draft<T>, body: Uint8Array = EMPTY): Buffer {
  const header = encode((HEADERS[type] as Type<unknown>).write(draft))
  const prefix = Buffer.alloc(PREFIX)
  prefix.writeUInt8(TYPES.indexOf(type) + 1)
  prefix.writeUIntBE(header.length, 1, 3)
  prefix.writeUInt32BE(body.length, 4)
  return Buffer.concat([prefix, header, body])
}

/** Reads exact lengths from pieces of any size. */
class Bytes {
  #piece: Uint8Array = EMPTY

  constructor(private readonly source: AsyncIterator<Uint8Array>) {}

  async more(): Promise<boolean> {
    while (this.#piece.length === 0) {
      const next = await this.source.next()
      if (next.done) return false
      this.#piece = next.value
    }
    return true
  }

  async take(length: number, keep = true): Promise<Buffer> {
    const parts: Uint8Array[] = []
    for (let left = length; left > 0; ) {
      must(await this.more(), 'a stream ended inside a frame')
      const part = this.#piece.subarray(0, left)
      this.#piece = this.#piece.subarray(part.length)
      left -= part.length
      if (keep) parts.push(part)
    }
    return Buffer.concat(parts)
  }
}

function checkLength(what: string, length: number, limit: number): void {
  if (length > limit) throw new WilcoError('too_large', `a ${what} of ${length} bytes is over the limit of ${limit}`)
}

function parse(type: FrameType, header: Buffer, bodyLength: number): Frame {
  const reader = new Reader(header)
  const frame = { ...HEADERS[type].read(reader, 0), type, body: EMPTY, at: now() } as Frame
  must(reader.done, 'bytes follow the header')
  if (frame.type === 'chunk') {
    const cut = frame.cuts.reduce((sum, length) => sum + length, 0)
    must(!frame.cuts.includes(0) && cut < bodyLength, 'a chunk is empty')
  }
  return frame
}

/** Yields the frames of one stream, and throws a WilcoError under F4. A body that is not wanted is left empty. */
export async function* readFrames(
  source: AsyncIterator<Uint8Array>,
  maxBody: number,
  wantsBody: (type: FrameType) => boolean,
): AsyncGenerator<Frame> {
  const bytes = new Bytes(source)
  while (await bytes.more()) {
    const prefix = await bytes.take(PREFIX)
    const type = TYPES[prefix.readUInt8() - 1]
    const headerLength = prefix.readUIntBE(1, 3)
    const bodyLength = prefix.readUInt32BE(4)
    checkLength('header', headerLength, MAX_HEADER)
    checkLength('body', bodyLength, maxBody)
    if (type === undefined) {
      await bytes.take(headerLength + bodyLength, false)
      continue
    }
    const frame = parse(type, await bytes.take(headerLength), bodyLength)
    frame.body = await bytes.take(bodyLength, wantsBody(type))
    yield frame
  }
}
