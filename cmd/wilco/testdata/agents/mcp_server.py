"""An MCP server from the official SDK. As a program, it serves stdio."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve
from mcp.types import ListRootsResult
from pydantic import BaseModel


class Name(BaseModel):
    name: str


def ask_name():
    return Elicit("Who is there?", Name)


def ask_roots():
    return ListRoots()


def mcp_server():
    server = MCPServer("tools", log_level="CRITICAL")

    @server.tool()
    def echo(text: str) -> str:
        return text

    @server.tool()
    async def count(ctx: Context) -> str:
        for step in range(1, 4):
            await ctx.report_progress(step, 3)
        return "counted"

    @server.tool()
    def greet(who: Annotated[Name, Resolve(ask_name)]) -> str:
        return f"hello, {who.name}"

    @server.tool()
    def roots(offered: Annotated[ListRootsResult, Resolve(ask_roots)]) -> str:
        return " ".join(str(root.uri) for root in offered.roots)

    @server.resource("note://first")
    def note() -> str:
        return "noted"

    return server


if __name__ == "__main__":
    mcp_server().run()
