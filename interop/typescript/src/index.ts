import { peerIdFromString } from '@libp2p/peer-id'
import type { Node, Operation, Options } from './api.js'
import { Caller } from './caller.js'
import { badOpName, isOpName } from './ids.js'
import { DEFAULT_BODY, DEFAULT_GRACE, DEFAULT_RECORDS, MAX_TIMEOUT, MiB } from './limits.js'
import { Network } from './network.js'
import { Receiver } from './receiver.js'

export type { Body, CallOptions, Calls, Handler, Node, Operation, Options, Request } from './api.js'
export { Failure, TryLater, WilcoError, type Code, type Ran } from './errors.js'

/** As many operations as one HELLO is sure to hold. */
const MAX_OPS = 400

function between(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value
  throw new RangeError(`${name} is ${value}; it must be a whole number from ${least} to ${most}`)
}

function operations(ops: Options['ops'] = {}): Map<string, Operation> {
  const entries = Object.entries(ops)
  between('the number of ops', entries.length, 0, MAX_OPS)
  return new Map(entries.map(([name, op]) => {
    if (!isOpName(name)) throw new TypeError(badOpName(name))
    if (name.startsWith('wilco.')) throw new TypeError(`${name}: names that begin with "wilco." are reserved`)
    return [name, typeof op === 'function' ? { handler: op } : op]
  }))
}

function peerId(text: string): string {
  try {
    return peerIdFromString(text.trim()).toString()
  } catch (cause) {
    throw new TypeError(`allow: ${JSON.stringify(text)} is not a peer ID like 12D3KooW…`, { cause })
  }
}

/** Starts a node, which calls and, if it has `ops`, receives. */
export async function createNode(options: Options = {}): Promise<Node> {
  const { listen, privateKey } = options
  if (privateKey && privateKey.type !== 'Ed25519') throw new TypeError(`privateKey is ${privateKey.type}; it must be Ed25519`)
  const maxBody = between('maxBody', options.maxBody ?? DEFAULT_BODY, 1024, 64 * MiB)
  const receiver = new Receiver({
    ops: operations(options.ops),
    allow: new Set(options.allow?.map(peerId)),
    maxBody,
    maxRecords: between('maxRecords', options.maxRecords ?? DEFAULT_RECORDS, 1, 2 ** 24),
    grace: between('graceMs', options.graceMs ?? DEFAULT_GRACE, 1, MAX_TIMEOUT),
    onPanic: options.onPanic ?? console.error,
    calls: (parent) => caller.for(parent),
  })
  const network = await Network.start(receiver, listen === undefined ? [] : [listen], privateKey).catch((error: unknown) => {
    receiver.close()
    throw error
  })
  const caller: Caller = new Caller(network, maxBody)
  const close = async (): Promise<void> => {
    // The links go first, so that no caller takes this node's end for the handler's answer.
    const closing = network.close()
    caller.close()
    receiver.close()
    await closing
  }
  return {
    ...caller.for(),
    peer: network.libp2p.peerId.toString(),
    addresses: network.libp2p.getMultiaddrs().map(String),
    close,
    [Symbol.asyncDispose]: close,
  }
}
