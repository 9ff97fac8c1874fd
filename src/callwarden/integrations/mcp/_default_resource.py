"""Gives every write a resource, so that an MCP client's reworded retry is related to its first try.

The runtime stops a retry only if the two calls are related, for example by naming the same resource. The calls of a
tool with neither key nor resource are related within their run or conversation, but an MCP client has neither. So the
server gives all of one user's calls of such a tool the resource `mcp:TOOL:USER`.
"""

import inspect
from collections.abc import Awaitable, Mapping
from typing import Any

from callwarden._internals import ToolView
from callwarden.tools._context import Context
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool


def with_default_resource(tool: Tool) -> Tool:
    """The tool, with the default resource for each call that would have none. Keyed tools and setters need none."""
    view = ToolView(tool)
    if not isinstance(tool.effect, Write) or tool.effect.key is not None or not tool.effect.dedupe:
        return tool
    if isinstance(view.declared_resource, str):  # A template always gives a resource, whereas a callback may not.
        return tool

    def or_default(ctx: Context[Any], resource: Any) -> Any:
        return f"mcp:{tool.name}:{ctx.caller.user or ''}" if resource is None else resource

    async def awaited_or_default(ctx: Context[Any], resource: Awaitable[Any]) -> Any:
        return or_default(ctx, await resource)

    def resource_of(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        resource = None if view.resource_of is None else view.resource_of(ctx, args)
        if inspect.isawaitable(resource):
            return awaited_or_default(ctx, resource)
        return or_default(ctx, resource)

    return view.copy_with(resource=resource_of)
