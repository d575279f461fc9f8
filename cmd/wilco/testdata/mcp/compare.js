// Uses server-everything with the official client, first directly and then
// through wilco with the link cut mid-task, and requires the same of both.
//
//   node compare.js SERVER_SCRIPT PEER_ID HOST:PORT

import assert from 'node:assert/strict'
import { once } from 'node:events'
import net from 'node:net'
import process from 'node:process'

import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'

const [serverScript, peer, listen] = process.argv.slice(2)
const steps = 6

// None of these reaches the network, or depends on the time or the environment.
const calls = [
  ['echo', { message: 'héllo <&> \u2028 😀' }],
  ['echo', { message: 'large '.repeat(500_000) }],
  ['get-sum', { a: 9007199254740991, b: 0.5 }],
  ['get-sum', { a: 'not a number' }],
  ['get-tiny-image', {}],
  ['get-structured-content', { location: 'Chicago' }],
  ['get-annotated-message', { messageType: 'error', includeImage: true }],
  ['get-resource-links', { count: 3 }],
  ['get-roots-list', {}],
  ['trigger-sampling-request', { prompt: 'say something' }],
  ['trigger-elicitation-request', {}],
]

async function connect(command, args) {
  const client = new Client({ name: 'compare', version: '1' }, { capabilities: { sampling: {}, elicitation: {}, roots: {} } })
  client.setRequestHandler('sampling/createMessage', () => ({
    model: 'none',
    role: 'assistant',
    content: { type: 'text', text: 'sampled by the client' },
  }))
  client.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'elicited by the client' } }))
  client.setRequestHandler('roots/list', () => ({ roots: [{ uri: 'file:///listed-by-the-client' }] }))
  await client.connect(new StdioClientTransport({ command, args, env: process.env }))
  return client
}

// runTask calls midway once the task is under way.
async function runTask(client, midway) {
  // The client's own onprogress drops a notification that arrives together with the result.
  const progress = []
  client.setNotificationHandler('notifications/progress', ({ params }) => {
    if (progress.push(params.progress) === 2) midway()
  })
  const result = await client.callTool({
    name: 'trigger-long-running-operation',
    arguments: { duration: 3, steps },
    _meta: { progressToken: 'task' },
  })
  await client.ping()
  return { progress, result }
}

async function survey(client, midway) {
  const seen = { server: client.getServerVersion(), capabilities: client.getServerCapabilities(), results: [], documents: [] }
  seen.task = await runTask(client, midway)
  seen.tools = (await client.listTools()).tools
  seen.prompts = (await client.listPrompts()).prompts
  seen.resources = (await client.listResources()).resources
  seen.templates = (await client.listResourceTemplates()).resourceTemplates
  seen.prompt = await client.getPrompt({ name: 'args-prompt', arguments: { city: 'Oslo' } })
  for (const { uri } of seen.resources) seen.documents.push(await client.readResource({ uri }))
  for (const [name, args] of calls) seen.results.push(await client.callTool({ name, arguments: args }))
  await client.close()
  return seen
}

// startProxy stands between the nodes. Its cut returns how many sockets it broke.
async function startProxy() {
  const [host, port] = listen.split(':')
  const sockets = new Set()
  const server = net.createServer((near) => {
    const far = net.connect(Number(port), host)
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from)
      from.on('error', () => to.destroy()).on('close', () => sockets.delete(from)).pipe(to)
    }
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  const cut = () => [...sockets].map((socket) => socket.resetAndDestroy()).length
  return { address: `/ip4/127.0.0.1/tcp/${server.address().port}/p2p/${peer}`, cut }
}

const direct = await survey(await connect(process.execPath, [serverScript, 'stdio']), () => {})

const proxy = await startProxy()
let broken = 0
const carried = await survey(await connect('wilco', ['mcp', '--home', 'a', proxy.address, 'everything']), () => {
  broken = proxy.cut()
})
proxy.cut()

assert.ok(broken >= 2, 'no link was cut')
assert.deepEqual(carried, direct)
assert.deepEqual(carried.task.progress, Array.from({ length: steps }, (_, i) => i + 1))
assert.equal(carried.results.filter((result) => result.isError).length, 1)
for (const answer of ['sampled by the client', 'elicited by the client', 'listed-by-the-client']) {
  assert.ok(JSON.stringify(carried.results).includes(answer), answer)
}
const { tools, prompts, resources, results } = carried
process.stdout.write(`the same ${tools.length} tools, ${prompts.length} prompts, ${resources.length} resources and ${results.length} results\n`)
