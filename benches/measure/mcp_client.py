"""Drives `lensfs mcp` with the official Python SDK."""

import asyncio
import os
from pathlib import Path

from common import copy_python_library, scratch
from mcp import ClientSession, StdioServerParameters  # type: ignore[import-not-found,unused-ignore]
from mcp.client.stdio import stdio_client  # type: ignore[import-not-found,unused-ignore]


async def drive(source: Path) -> None:
    server = StdioServerParameters(
        command="lensfs", args=["mcp", "-C", str(source)], env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        assert [tool.name for tool in (await session.list_tools()).tools] == ["read", "edit"]
        finished: list[str] = []

        async def call(tool: str, **arguments: object) -> str:
            result = await session.call_tool(tool, arguments)
            finished.append("".join(getattr(block, "text", "") for block in result.content))
            return finished[-1]

        slow, quick = await asyncio.gather(
            call("read", paths=[".@refs,limit=0/self"]),
            call("read", paths=["json/tool.py.@outline"]),
        )
        assert finished == [quick, slow] and "fn main" in quick
        request = '{"file":"json/tool.py","old":"def main","content":"def run"}'
        assert (await call("edit", request=request)).startswith("ok: edit 1")
        assert "is not in the file" in await call("edit", request=request)
        assert "def run" in await call("read", paths=["json/.@def/run", "json/tool.py.@diff"])
        assert "undo of 1" in await call("edit", request="last", path=".@undo")
    print("the client listed tools, read, edited and undid; a quick call overtook a slow one")


with scratch() as home:
    asyncio.run(drive(copy_python_library(home / "python")))
