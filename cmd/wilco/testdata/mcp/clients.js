// The official TypeScript clients. Each line of stdin is a job, and each of stdout what a client saw.
//
// A job is a scenario's name and then its server: a base URL, or the words of a command.

import { randomUUID } from 'node:crypto'
import process from 'node:process'
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'
import { URL } from 'node:url'

import { SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk'
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client'
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import OpenAI from 'openai'

const patience = 60_000

async function useMCP(transport, mode) {
  const options = { capabilities: { elicitation: {}, roots: {} }, versionNegotiation: { mode } }
  const client = new Client({ name: 'clients', version: '1' }, options)
  client.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'Ada' } }))
  client.setRequestHandler('roots/list', () => ({ roots: [{ uri: 'file:///of-the-client' }] }))
  // The client's own onprogress drops a notification that arrives together with the result.
  const progress = []
  client.setNotificationHandler('notifications/progress', ({ params }) => progress.push(params.progress))
  try {
    await client.connect(transport)
    const results = [
      await client.listTools(),
      await client.callTool({ name: 'echo', arguments: { text: 'héllo <&> \u2028 😀'.repeat(10_000) } }),
      await client.callTool({ name: 'echo', arguments: { text: 7 } }),
      await client.callTool({ name: 'count', _meta: { progressToken: 'count' } }),
      await client.callTool({ name: 'greet' }),
      await client.readResource({ uri: 'note://first' }),
      await client.callTool({ name: 'roots' }).catch(String),
    ]
    await transport.terminateSession?.()
    return { version: client.getNegotiatedProtocolVersion(), progress, results }
  } finally {
    await client.close()
  }
}

async function useA2A(url, transport) {
  const client = await new ClientFactory({ transports: [transport] }).createFromUrl(`${url}/`)
  const request = () =>
    SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text: 'one two' }] } })
  const seen = []
  for await (const event of client.sendMessageStream(request())) seen.push(StreamResponse.toJSON(event))
  seen.push(Task.toJSON(await client.sendMessage(request())))
  seen.push(Task.toJSON(await client.getTask({ id: seen[0].task.id })))
  seen.push(await client.getTask({ id: 'absent' }).catch(String))
  return seen
}

async function useOpenAI(url) {
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'right' })
  const messages = [{ role: 'user', content: 'hi' }]
  const seen = []
  for (const [apiKey, model] of [['right', 'plain'], ['right', 'busy'], ['right', 'exhausted'], ['wrong', 'plain']]) {
    const { status, headers, body } = await client.withOptions({ apiKey }).chat.completions.create({ model, messages }).withResponse().then(
      ({ data, response }) => ({ status: response.status, headers: response.headers, body: data }),
      (error) => ({ status: error.status, headers: error.headers, body: error.error }),
    )
    seen.push({ status, headers: Object.fromEntries(headers), body })
  }
  let text = ''
  for await (const chunk of await client.chat.completions.create({ model: 'plain', messages, stream: true })) {
    if (!text) seen.push((await client.models.retrieve('org/model|1')).id)
    text += chunk.choices[0].delta.content
  }
  return [...seen, text]
}

const scenarios = {
  'mcp-stdio': (command, ...args) => useMCP(new StdioClientTransport({ command, args, env: process.env }), 'legacy'),
  'mcp-http': (url) => useMCP(new StreamableHTTPClientTransport(new URL(`${url}/mcp`)), 'legacy'),
  'mcp-endpoint': (url) => useMCP(new StreamableHTTPClientTransport(new URL(url)), 'auto'),
  'mcp-sse': (url) => useMCP(new SSEClientTransport(new URL(`${url}/sse`)), 'legacy'),
  'a2a-rpc': (url) => useA2A(url, new JsonRpcTransportFactory()),
  'a2a-rest': (url) => useA2A(url, new RestTransportFactory()),
  openai: useOpenAI,
}

for await (const line of createInterface({ input: process.stdin })) {
  const [scenario, ...server] = JSON.parse(line)
  const seen = await Promise.race([
    scenarios[scenario](...server).catch((error) => ({ failure: error.stack })),
    setTimeout(patience, { failure: 'it did not finish' }, { ref: false }),
  ])
  process.stdout.write(`${JSON.stringify(seen)}\n`)
}
