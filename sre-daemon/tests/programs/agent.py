"""agent.py CALLS (URL TOKEN | PROGRAM...): makes the calls with the official client, and prints."""

import asyncio
import json
import sys

import httpx
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


async def main():
    calls, first, *rest = sys.argv[1:]
    if first.startswith("http"):
        http = httpx.AsyncClient(headers={"Authorization": f"Bearer {rest[0]}"}, trust_env=False, timeout=60)
        transport = streamable_http_client(first, http_client=http)
    else:
        transport = stdio_client(StdioServerParameters(command=first, args=rest))
    async with transport as (read, write, *_), ClientSession(read, write) as session:
        await session.initialize()
        tools = [tool.name for tool in (await session.list_tools()).tools]
        replies = [await session.call_tool(name, arguments) for name, arguments in json.loads(calls)]
    dumps = [reply.model_dump(by_alias=True) for reply in replies]
    shown = [("failed: " if dump["isError"] else "") + dump["content"][0]["text"] for dump in dumps]
    print(json.dumps({"tools": tools, "replies": shown}))


asyncio.run(main())
