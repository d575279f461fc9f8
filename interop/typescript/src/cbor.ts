/**
 * The CBOR of a header (F2). Reading follows a schema, because a general decoder loses what F2 is
 * about: it makes 1.0 and 1 the same number, and chokes on values that are only to be skipped.
 */

import { isUtf8 } from 'node:buffer'
import { WilcoError } from './errors.js'
import { MAX_DEPTH, MAX_ITEMS, MAX_PAIRS } from './limits.js'

const Major = { uint: 0, bytes: 2, text: 3, array: 4, map: 5, tag: 6, simple: 7 } as const
const FALSE = 0xf4
const TRUE = 0xf5

export function must(condition: boolean, breach: string): asserts condition {
  if (!condition) throw new WilcoError('protocol', breach)
}

export class Reader {
  #at = 0

  constructor(private readonly data: Buffer) {}

  get done(): boolean {
    return this.#at === this.data.length
  }

  take(length: number | bigint): Buffer {
    must(length <= this.data.length - this.#at, 'the header is cut short')
    return this.data.subarray(this.#at, (this.#at += Number(length)))
  }

  /** Reads the head of an item of the given major type, and returns its value or length. */
  head(major: number): bigint {
    const first = this.take(1).readUInt8()
    const info = first & 31
    must(first >> 5 === major, `a value has CBOR type ${first >> 5}, not ${major}`)
    must(info < 28, 'a value has an indefinite or reserved length')
    if (info < 24) return BigInt(info)
    const value = this.take(1 << (info - 24)).reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n)
    must(first !== 0xf8 || value >= 32, 'a simple value is malformed')
    return value
  }

  /** Calls `each` for every item of an array, or pair of a map. */
  repeat(major: number, each: () => void): void {
    const count = this.head(major)
    const limit = major === Major.map ? MAX_PAIRS : MAX_ITEMS
    must(count <= limit, `a map or array has ${count} entries; the limit is ${limit}`)
    for (let i = 0; i < count; i++) each()
  }

  /** Skips any value that lies inside `depth` maps and arrays. */
  skip(depth: number): void {
    const major = (this.data[this.#at] ?? 0) >> 5
    must(major !== Major.tag, 'a value has a tag')
    if (major === Major.array || major === Major.map) {
      must(depth < MAX_DEPTH, `the header is over ${MAX_DEPTH} levels deep`)
      this.repeat(major, () => {
        if (major === Major.map) this.skip(depth + 1)
        this.skip(depth + 1)
      })
    } else if (major === Major.bytes || major === Major.text) this.take(this.head(major))
    else this.head(major)
  }
}

/** A type of the CDDL. `write` returns what cborg is to encode. */
export interface Type<T, Input = T> {
  readonly zero: T
  read(from: Reader, depth: number): T
  write(value: Input): unknown
}

const scalar = <T>(zero: T, read: (from: Reader) => T): Type<T> => ({ zero, read, write: (value) => value })

/** Narrows a type to the values that pass a test. */
export function where<T, Input>(type: Type<T, Input>, test: (value: T) => boolean, breach: string): Type<T, Input> {
  return {
    ...type,
    read(from, depth) {
      const value = type.read(from, depth)
      must(test(value), breach)
      return value
    },
  }
}

/** An integer that is echoed or compared, and so must keep all 64 bits. */
export const wide = scalar(0n, (from) => from.head(Major.uint))

/** A size, count or duration, which may be rounded above 2^53. */
export const uint = scalar(0, (from) => Number(from.head(Major.uint)))

export const bool = scalar(false, (from) => {
  const byte = from.take(1).readUInt8()
  must(byte === TRUE || byte === FALSE, 'a value is not a boolean')
  return byte === TRUE
})

export const text = scalar('', (from) => {
  const bytes = from.take(from.head(Major.text))
  must(isUtf8(bytes), 'text is not UTF-8')
  return bytes.toString()
})

/** Bytes, held in hexadecimal so that they compare and serve as keys. */
export const hex: Type<string> = {
  zero: '',
  read: (from) => from.take(from.head(Major.bytes)).toString('hex'),
  write: (value) => Buffer.from(value, 'hex'),
}

export const oneOf = <const T extends string>(values: readonly T[]): Type<T> =>
  where(text, (value) => values.includes(value as T), `text is not one of ${values.join(', ')}`) as Type<T>

export const orAbsent = <T, Input>(type: Type<T, Input>): Type<T | undefined, Input> => ({ ...type, zero: undefined })

export const list = <T, Input>(item: Type<T, Input>): Type<readonly T[], readonly Input[]> => ({
  zero: [],
  read(from, depth) {
    const items: T[] = []
    from.repeat(Major.array, () => items.push(item.read(from, depth + 1)))
    return items
  },
  write: (items) => items.map((value) => item.write(value)),
})

export const meta: Type<Readonly<Record<string, string>>> = scalar({}, (from) => {
  const pairs = new Map<string, string>()
  from.repeat(Major.map, () => {
    const key = text.read(from, 0)
    must(!pairs.has(key), 'meta has a duplicate key')
    pairs.set(key, text.read(from, 0))
  })
  return Object.fromEntries(pairs)
})

export type Value<T> = T extends Type<infer V, never> ? V : never
export type Input<T> = T extends Type<unknown, infer I> ? I : never
type Fields = Record<string, readonly [key: number, type: Type<unknown, never>, required?: 'required']>
type Struct<F extends Fields> = Type<{ [N in keyof F]: Value<F[N][1]> }, { [N in keyof F]?: Input<F[N][1]> }>

/** A map with integer keys. An absent key reads as its zero value, and a zero value is not written. */
export function struct<F extends Fields>(fields: F): Struct<F> {
  const known = Object.entries(fields).map(([name, [key, type, required]]) => ({ name, key, type, required }))
  const byKey = new Map(known.map((field) => [field.key, field]))
  const zero = Object.fromEntries(known.map(({ name, type }) => [name, type.zero]))
  return {
    zero: zero as Value<Struct<F>>,
    read(from, depth) {
      const value = { ...zero }
      const seen = new Set<number>()
      from.repeat(Major.map, () => {
        const key = uint.read(from, depth)
        must(key < 2 ** 32 && !seen.has(key), `key ${key} is repeated or too high`)
        seen.add(key)
        const field = byKey.get(key)
        if (field) value[field.name] = field.type.read(from, depth + 1)
        else from.skip(depth + 1)
      })
      for (const { name, key, required } of known) must(!required || seen.has(key), `${name} is missing`)
      return value as Value<Struct<F>>
    },
    write(value) {
      const present = known.filter(({ name, type }) => value[name] !== type.zero && !isZero(value[name]))
      return new Map(present.map(({ name, key, type }) => [key, type.write(value[name] as never)]))
    },
  }
}

const isZero = (value: unknown): boolean => !value || (typeof value === 'object' && Object.keys(value).length === 0)
