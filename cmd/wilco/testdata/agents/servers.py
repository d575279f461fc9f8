"""Serves MCP, A2A and a fake OpenAI API on two loopback ports: at the root, and under a path.

GET /received, on either port, returns the requests that have arrived since it was last asked.
"""

import asyncio
import contextlib
import json
import socket

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part
from mcp_server import mcp_server
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Mount, Route


class Speller(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        for word in context.get_user_input().split():
            await task.add_artifact([Part(text=word.upper())])
        await task.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def a2a_routes(url):
    card = AgentCard(
        name="speller",
        capabilities=AgentCapabilities(streaming=True),
        supported_interfaces=[
            AgentInterface(url=url + path, protocol_binding=binding, protocol_version="1.0")
            for path, binding in [("/rpc", "JSONRPC"), ("/rest", "HTTP+JSON")]
        ],
    )
    handler = DefaultRequestHandler(Speller(), InMemoryTaskStore(), card)
    return (
        routes.create_agent_card_routes(card)
        + routes.create_jsonrpc_routes(handler, "/rpc")
        + routes.create_rest_routes(handler, path_prefix="/rest")
    )


def openai_routes():
    asked_for_model = asyncio.Event()

    def refusal(status, code, headers):
        return JSONResponse({"error": {"message": code, "code": code}}, status, headers)

    async def chunks():
        """Goes on only when the client has had the first, so a buffered stream never ends."""
        asked_for_model.clear()
        for word in ["streamed ", "in ", "pieces"]:
            yield f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n"
            await asked_for_model.wait()
        yield "data: [DONE]\n\n"

    async def complete(request):
        body = await request.json()
        if request.headers["authorization"] != "Bearer right":
            return refusal(401, "invalid_api_key", {"www-authenticate": 'Bearer realm="fake"'})
        first_try = request.headers["x-stainless-retry-count"] == "0"
        if body["model"] == "exhausted" or (body["model"] == "busy" and first_try):
            return refusal(429, "rate_limit_exceeded", {"retry-after-ms": "10"})
        if body.get("stream"):
            return StreamingResponse(chunks(), media_type="text/event-stream")
        message = {"role": "assistant", "content": f"answered by {body['model']}"}
        return JSONResponse({"choices": [{"message": message}]}, headers={"x-request-id": "req-1"})

    async def model(request):
        asked_for_model.set()
        return JSONResponse({"id": request.path_params["name"]})

    return [
        Route("/v1/chat/completions", complete, methods=["POST"]),
        Route("/v1/models/{name:path}", model),
    ]


received = []


def recorded(app):
    async def record(scope, receive, send):
        if scope["path"] == "/received":
            response = JSONResponse(received)
            received.clear()
            return await response(scope, receive, send)
        body = await Request(scope, receive).body()
        received.append(
            {
                "method": scope["method"],
                "target": (scope["raw_path"] + b"?" + scope["query_string"]).decode(),
                "headers": {name.decode(): value.decode() for name, value in scope["headers"]},
                "body": body.decode(),
            }
        )
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        return await app(scope, replay, send)

    return record


async def serve(name, path):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
    tools = mcp_server()
    own = tools.streamable_http_app().routes + tools.sse_app().routes + openai_routes()
    app = recorded(Starlette(routes=[Mount(path, routes=own + a2a_routes(url))]))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
    server.capture_signals = contextlib.nullcontext
    async with tools.session_manager.run():
        print(name, "is", url)
        await server.serve([listener])


async def main():
    await asyncio.gather(serve("root", ""), serve("under", "/under/it"))


asyncio.run(main())
