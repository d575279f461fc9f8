"""The testee that the conformance runner drives. ../README.md describes its lines."""

import asyncio
import json
import sys
from base64 import b64decode, b64encode
from typing import Any

from wilco import Call, CallError, Failed, Node, Request, TryLater


def emit(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


async def read() -> Any:
    line = await asyncio.to_thread(sys.stdin.buffer.readline)
    return json.loads(line) if line else None


class Testee:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.calls: dict[str, Call] = {}
        self.releases: dict[str, asyncio.Event] = {}
        self.readers: set[asyncio.Task[None]] = set()
        for op in "echo", "block", "stubborn", "fail", "panic", "later", "stream", "forward":
            node.handler(op)(self.handle)
        node.handler("idempotent", idempotent=True, timeout=7)(self.handle)

    def obey(self, line: dict[str, Any]) -> None:
        name = line["id"]
        if line["do"] == "call":
            self.calls[name] = self.node.stream(
                line["to"],
                line["op"],
                b64decode(line.get("body") or ""),
                timeout=line.get("timeout_ms", 0) / 1000 or None,
                key=line.get("key") or None,
                traceparent=line.get("traceparent", ""),
            )
            self.releases[name] = asyncio.Event()
            reader = asyncio.create_task(self.report(name, line.get("pause", False)))
            self.readers.add(reader)
            reader.add_done_callback(self.readers.discard)
            return
        if line["do"] == "cancel":
            if name not in self.calls:
                return
            self.calls[name].cancel(line.get("reason", ""))
        if name in self.releases:
            self.releases[name].set()

    async def report(self, name: str, pause: bool) -> None:
        try:
            async for piece in self.calls[name]:
                emit("data", id=name, data=b64encode(piece).decode())
                if pause:
                    await self.releases[name].wait()
            emit("done", id=name)
        except CallError as error:
            emit("done", id=name, code=error.code, ran=error.ran, message=error.message)
        finally:
            del self.calls[name], self.releases[name]

    async def handle(self, request: Request) -> bytes:
        name = request.id.hex()
        self.releases.setdefault(name, asyncio.Event())  # two callers may use one ID
        emit(
            "start",
            id=name,
            op=request.op,
            peer=request.peer,
            remaining_ms=int(request.remaining * 1000),
            hops=request.hops,
            traceparent=request.traceparent,
        )
        return await self.act(request, request.op, request.body)

    async def act(self, request: Request, op: str, body: bytes) -> bytes:
        match op:
            case "block" | "stubborn":
                await self.block(request, stubborn=op == "stubborn")
            case "fail":
                raise Failed("as asked")
            case "panic":
                raise RuntimeError("as asked")
            case "later":
                raise TryLater
            case "stream":
                order = json.loads(body)
                for i in range(order.get("count", 0)):
                    await request.write(bytes([i % 256]) * order.get("size", 0))
                return await self.act(request, order.get("then", "echo"), b"")
            case "forward":
                order = json.loads(body)
                for _ in range(order.get("times") or 1):
                    body = await self.forward(request, order)
                return await self.act(request, order.get("then") or "echo", body)
        return body

    async def forward(self, request: Request, order: dict[str, Any]) -> bytes:
        name = request.id.hex()
        text, step = order.get("body", "").encode(), order.get("step") or None
        try:
            reply = await self.node.call(order["to"], order["op"], text, parent=request, step=step)
        except CallError as error:
            emit("done", id=name, code=error.code, ran=error.ran, message=error.message)
            raise
        emit("done", id=name)
        return reply

    async def block(self, request: Request, stubborn: bool) -> None:
        release = self.releases[request.id.hex()]
        try:
            await release.wait()
        except asyncio.CancelledError:
            if request.stopped:
                emit("stop", id=request.id.hex(), reason=request.reason)
            if not (stubborn and request.stopped):
                raise
            await release.wait()
        finally:
            if release.is_set():
                self.releases[request.id.hex()] = asyncio.Event()


async def main() -> None:
    settings = await read()
    options = {name: settings[name] for name in ("max_records", "max_body") if settings.get(name)}
    if settings.get("grace_ms"):
        options["grace"] = settings["grace_ms"] / 1000
    async with Node(allow=settings.get("allow") or (), **options) as node:
        testee = Testee(node)
        address = await node.listen()
        emit("ready", peer=node.peer, addr=str(address).partition("/p2p/")[0])
        while line := await read():
            testee.obey(line)


if __name__ == "__main__":
    asyncio.run(main())
