"""Giving every write a resource, so that an MCP client's reworded retry is related to its first try.

Elsewhere, the calls of a tool with neither key nor resource are related within their run or conversation. An MCP client
has neither, so all of one user's calls of such a tool share a made-up resource instead.
"""

import inspect
from collections.abc import Mapping
from typing import Any

from callwarden._internals import ToolView
from callwarden.tools._context import Context
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool


def with_resource(tool: Tool) -> Tool:
    """The tool, with the made-up resource for each call that would have none. Keyed tools and setters need none."""
    view = ToolView(tool)
    if not isinstance(tool.effect, Write) or tool.effect.key is not None or not tool.effect.dedupe:
        return tool
    if isinstance(view.declared_resource, str):
        return tool

    def or_made_up(ctx: Context[Any], resource: Any) -> Any:
        return f"mcp:{tool.name}:{ctx.caller.user or ''}" if resource is None else resource

    async def awaited(ctx: Context[Any], pending: Any) -> Any:
        return or_made_up(ctx, await pending)

    def resource_of(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        resource = None if view.resource_of is None else view.resource_of(ctx, args)
        return awaited(ctx, resource) if inspect.isawaitable(resource) else or_made_up(ctx, resource)

    return view.copy_with(resource=resource_of)
