"""The official Python clients. Each line of stdin is a job, and each of stdout what a client saw.

A job is a scenario's name and then its server: a base URL, or the words of a command.
"""

import asyncio
import json
import os
import sys
import traceback

import httpx
import openai
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import MessageToDict
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client

PATIENCE = 60


async def use_mcp(server, mode):
    progress, finished = [], asyncio.Event()

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///of-the-client")])

    async def on_progress(step, total, message):
        progress.append(step)
        if step == total:
            finished.set()

    callbacks = {"elicitation_callback": elicit, "list_roots_callback": list_roots}
    async with Client(server, mode=mode, **callbacks) as client:
        results = [
            await client.list_tools(),
            await client.call_tool("echo", {"text": "héllo <&> \u2028 😀" * 10_000}),
            await client.call_tool("echo", {"text": 7}),
            await client.call_tool("count", progress_callback=on_progress),
            await client.call_tool("greet"),
            await client.read_resource("note://first"),
        ]
        await finished.wait()
        seen = [result.model_dump(mode="json") for result in results]
        try:
            seen.append((await client.call_tool("roots")).model_dump(mode="json"))
        except MCPError as error:
            seen.append(str(error))
        return {"version": client.protocol_version, "progress": progress, "results": seen}


async def use_a2a(url, binding):
    async with httpx.AsyncClient(timeout=PATIENCE, trust_env=False) as http:
        seen = []
        for streaming in [True, False]:
            config = ClientConfig(
                streaming=streaming, httpx_client=http, supported_protocol_bindings=[binding]
            )
            client = await create_client(url, config)
            request = SendMessageRequest(message=new_text_message("one two", role=Role.ROLE_USER))
            seen += [event async for event in client.send_message(request)]
        seen.append(await client.get_task(GetTaskRequest(id=seen[0].task.id)))
        seen = [MessageToDict(message) for message in seen]
        try:
            await client.get_task(GetTaskRequest(id="absent"))
        except TaskNotFoundError as error:
            seen.append(str(error))
        return seen


async def use_openai(url):
    async with openai.AsyncOpenAI(base_url=url + "/v1", api_key="right") as client:
        messages, seen = [{"role": "user", "content": "hi"}], []
        for key, model in [
            ("right", "plain"),
            ("right", "busy"),
            ("right", "exhausted"),
            ("wrong", "plain"),
        ]:
            completions = client.with_options(api_key=key).chat.completions.with_raw_response
            try:
                response = (await completions.create(model=model, messages=messages)).http_response
            except openai.APIStatusError as error:
                response = error.response
            headers = dict(response.headers)
            seen.append({"status": response.status_code, "headers": headers, "body": response.text})
        text = ""
        stream = await client.chat.completions.create(model="plain", messages=messages, stream=True)
        async for chunk in stream:
            if not text:
                seen.append((await client.models.retrieve("org/model|1")).id)
            text += chunk.choices[0].delta.content
        return [*seen, text]


def stdio(command, *args):
    return StdioServerParameters(command=command, args=list(args), env=dict(os.environ))


SCENARIOS = {
    # "auto" would fall back to the handshake if the server were slow to start.
    "mcp-stdio": lambda *command: use_mcp(stdio(*command), "2026-07-28"),
    "mcp-http": lambda url: use_mcp(url + "/mcp", "legacy"),
    "mcp-endpoint": lambda url: use_mcp(url, "auto"),
    "mcp-sse": lambda url: use_mcp(sse_client(url + "/sse", timeout=PATIENCE), "legacy"),
    "a2a-rpc": lambda url: use_a2a(url, "JSONRPC"),
    "a2a-rest": lambda url: use_a2a(url, "HTTP+JSON"),
    "openai": use_openai,
}

for line in sys.stdin:
    scenario, *server = json.loads(line)
    try:
        seen = asyncio.run(asyncio.wait_for(SCENARIOS[scenario](*server), PATIENCE))
    except Exception:
        seen = {"failure": traceback.format_exc()}
    print(json.dumps(seen))
