"""An A2A agent that knows nothing of Wilco. It waits for a file after each third of its events."""

import asyncio
import socket
from pathlib import Path

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part
from starlette.applications import Starlette


class Counter(AgentExecutor):
    async def execute(self, context, event_queue):
        name = context.get_user_input()
        print(name, "started")
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        for i in range(9):
            gate = {3: "cut", 6: "healed"}.get(i)
            while gate and not Path(f"{name}.{gate}").exists():
                await asyncio.sleep(0.01)
            await task.add_artifact([Part(text=f"event {i}")])
            print(name, "wrote", i)
        await task.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
card = AgentCard(
    name="counter",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[
        AgentInterface(url=url + path, protocol_binding=binding, protocol_version="1.0")
        for path, binding in [("/rpc", "JSONRPC"), ("/rest", "HTTP+JSON")]
    ],
)
handler = DefaultRequestHandler(Counter(), InMemoryTaskStore(), card)
app = Starlette(
    routes=routes.create_agent_card_routes(card)
    + routes.create_jsonrpc_routes(handler, "/rpc")
    + routes.create_rest_routes(handler, path_prefix="/rest")
)
print("listening on", url)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
