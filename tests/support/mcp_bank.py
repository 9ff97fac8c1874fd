"""An MCP server that behaves as badly as asked. Its tools, its faults and its log of calls are files in a folder.

python mcp_bank.py FOLDER [DESCRIPTOR]: over stdio, or over HTTP on a listening socket that it inherits.
"""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

folder = Path(sys.argv[1])


def freeze():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(120)


async def list_tools(ctx, params):
    """Two tools a page."""
    if (folder / "freeze").exists():
        freeze()
    tools, start = json.loads((folder / "tools.json").read_text()), int((params and params.cursor) or 0)
    cursor = "0" if (folder / "loop").exists() else str(start + 2) if start + 2 < len(tools) else None
    return types.ListToolsResult(tools=[types.Tool.model_validate(t) for t in tools[start:][:2]], next_cursor=cursor)


async def call_tool(ctx, params):
    with (folder / "calls").open("a") as log:
        print(json.dumps({"name": params.name, "arguments": params.arguments, "meta": params.meta}), file=log)
    done = [types.TextContent(text="done")]
    match params.arguments.get("then"):
        case "die":
            os._exit(1)
        case "hang":
            await anyio.sleep_forever()
        case "raise":
            raise RuntimeError("broken")
        case "error":
            return types.CallToolResult(content=[types.TextContent(text="Bank says no.")], is_error=True)
        case "not ok":
            return types.CallToolResult(content=done, structured_content={"ok": False})
        case "picture":
            return types.CallToolResult(content=[*done, types.ImageContent(data="AAAA" * 99, mime_type="image/png")])
    return types.CallToolResult(content=done)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


(folder / "pid").write_text(str(os.getpid()))
server = Server("bank", on_list_tools=list_tools, on_call_tool=call_tool)
if sys.argv[2:]:
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
else:
    anyio.run(over_stdio)
