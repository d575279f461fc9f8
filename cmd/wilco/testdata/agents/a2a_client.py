"""Usage: URL BINDING TEXT. Prints the events of a streamed task, then sends its message again."""

import asyncio
import sys

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import Role, SendMessageRequest, TaskState


def describe(event):
    if event.HasField("artifact_update"):
        return get_artifact_text(event.artifact_update.artifact)
    return TaskState.Name(getattr(event, event.WhichOneof("payload")).status.state)


async def main(url, binding, text):
    async with httpx.AsyncClient(timeout=120) as http:
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
        client = await create_client(url, config)
        request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
        events = []
        async for event in client.send_message(request):
            events.append(event)
            print(describe(event))
        if [event async for event in client.send_message(request)] == events:
            print("the resend got the same events")


asyncio.run(main(*sys.argv[1:]))
