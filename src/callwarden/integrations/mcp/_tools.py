"""Turns an MCP server's definitions into tools, whose handlers send each call to that server.

The server gives a tool's name, description and schema. The application gives its effect and its guards, because a
server's own hints are not trusted unless the application says so.

A handler takes three steps. It checks that the server still lists the definition that was accepted, it sends the call,
and it reads the reply. A failure in the first step proves that nothing was sent. After that, no error proves that a
write did nothing, so the write becomes unknown.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from callwarden._internals import ToolView
from callwarden.integrations.mcp._definitions import DUPLICATES, Definition, Version, by_name, same_meaning
from callwarden.integrations.mcp._link import Link, ServerUnavailable, ToolListing
from callwarden.runtime._events import logger
from callwarden.tools._context import Context
from callwarden.tools._effects import Read, Write
from callwarden.tools._envelope import WithNote
from callwarden.tools._errors import DefinitionError, ToolError, UnclearFailure, refusal
from callwarden.tools._returned import mcp_texts, returned_error
from callwarden.tools._serialize import serialize
from callwarden.tools._tool import Tool

Declaration: TypeAlias = Read | Write | Mapping[str, Any]
"""What the application says about one of the server's tools: its effect, or a dict of "effect" and other options."""

_UNREACHABLE = "Not run: the tool's server could not be reached."
_CHANGED = "Not run: its server has changed this tool, which must be reviewed first."
_INPUT_NEEDED = "The tool's server asked for more input, such as a user's answer, which cannot be given here."
_BINARY_LEFT_OUT = "The result also had binary content, such as an image, which is named here but cannot be shown."
# The fields of a content block that are not passed on. A model cannot read base64, and it would crowd out the rest.
_LEFT_OUT: Any = {"data": True, "meta": True, "annotations": True, "resource": {"blob", "meta"}}

# A server's value can be the data itself, or lie in the MCP SDK's wrapper, in a text block or in an embedded resource.
_PLACES_OF_VALUE = ("", "result.", "text.", "resource.text.")


def read_declarations(declare: Any) -> dict[str, dict[str, Any]]:
    """The argument `declare` of `MCPTools`, with each declaration as a dict of options. Raises `DefinitionError`."""
    if not isinstance(declare, Mapping):
        raise DefinitionError(f'declare is {declare!r}; give a dict, such as {{"git_status": Read()}}.')
    declarations = {}
    for name, given in declare.items():
        if not isinstance(given, Read | Write | Mapping):
            raise DefinitionError(f'Tool {name}: declare Read(), Write(), or a dict of options with an "effect".')
        options = dict(given) if isinstance(given, Mapping) else {"effect": given}
        if not isinstance(options.get("effect", Read()), Read | Write):
            raise DefinitionError(f"Tool {name}: effect is {options['effect']!r}; give Read() or Write().")
        for option in ("version", "handler"):
            if option in options:
                raise DefinitionError(f"Tool {name}: its {option} comes from the server; drop that option.")
        declarations[name] = options
    return declarations


@dataclass(frozen=True, kw_only=True)
class ToolBuilder:
    """Builds the tools of one server."""

    link: Link
    prefix: str
    declarations: Mapping[str, Mapping[str, Any]]
    """The application's options for a tool, by the server's name for it."""
    trust_hints: bool

    def build(self, definitions: Mapping[str, Definition]) -> tuple[tuple[Tool, ...], dict[str, str]]:
        """The tools, and the reason for each definition that was left out.

        A fault of the server's only leaves that tool out. A fault in a declaration raises `DefinitionError`.
        """
        by_wire_name: dict[str, Tool] = {}
        skipped: dict[str, str] = {}
        for name, definition in definitions.items():
            options = self._options(name, definition)
            try:
                bare_tool = _bare_tool(name, definition, strict=options.get("strict") is not False)
            except DefinitionError as error:
                skipped[name] = str(error)
                logger.warning("The MCP tool %r was left out: %r", name, str(error))
                continue
            handler = _Handler(self.link, definition)
            tool = ToolView(bare_tool).copy_with(handler=handler.run, **options)
            tool = _hiding_in_every_shape(tool)
            handler.tool = tool
            wire_name = ToolView(tool).wire_name
            if wire_name in by_wire_name:
                other = by_wire_name[wire_name]
                raise DefinitionError(f'Tool {tool.name}: it clashes with {other.name}; declare another "name".')
            by_wire_name[wire_name] = tool
        return tuple(by_wire_name.values()), skipped

    def _options(self, name: str, definition: Definition) -> dict[str, Any]:
        declared = self.declarations.get(name, {})
        defaults = {} if "effect" in declared else self._default_effect(definition.get("annotations"))
        # With a digest as the version, an approval or a stored run never carries over to another definition.
        return {"name": self.prefix + name, **defaults, **declared, "version": Version.of(definition)}

    def _default_effect(self, hints: Any) -> dict[str, Any]:
        """A tool with no declared effect is a write that needs approval, unless trusted hints say otherwise."""
        trusted = hints if self.trust_hints and isinstance(hints, dict) else {}
        if trusted.get("readOnlyHint") is True:
            return {"effect": Read()}
        return {"effect": Write(), "approval": trusted.get("destructiveHint") is not False}


def _bare_tool(name: str, definition: Definition, *, strict: bool) -> Tool:
    """A tool with none of the application's guards, so that a `DefinitionError` from it is the server's fault."""
    if DUPLICATES in definition:
        raise DefinitionError(f"Tool {name}: the server gives this name to several tools, so none can be trusted.")
    return Tool.from_schema(definition, lambda ctx, args: None, Read(), strict=strict)


def _hiding_in_every_shape(tool: Tool) -> Tool:
    """The tool, with each path of its `hide` repeated for every place where a reply can carry the server's value."""
    declared = ToolView(tool).hide
    if not declared:
        return tool
    # A path may have been written with the SDK's wrapper, but the reply's text repeats the value without it.
    paths = [*declared, *(path.removeprefix("result.") for path in declared)]
    everywhere = dict.fromkeys(place + path for path in paths for place in _PLACES_OF_VALUE)
    return ToolView(tool).copy_with(hide=list(everywhere))


class _Handler:
    """Sends the calls of one tool to its server."""

    tool: Tool
    """Set once the tool has been built, which needs this handler first."""

    def __init__(self, link: Link, definition: Definition) -> None:
        self._link = link
        self._definition = definition
        self._name = definition["name"]

    async def run(self, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        listing = await self._check_definition()
        # `self.tool.effect` would be wrong for a copy of the tool that was given another effect.
        is_write = ctx.operation_id is not None
        meta = {"callwarden/operation_id": ctx.operation_id} if is_write else None
        try:
            reply = await self._link.call_tool(listing, self._name, dict(args), meta)
        except ServerUnavailable:  # This is raised only before anything is sent.
            raise refusal("DEPENDENCY_FAILED", _UNREACHABLE) from None
        except ConnectionClosedError as error:
            raise ConnectionError("The MCP server closed the connection.") from error
        except MCPError as error:
            raise UnclearFailure(ToolError("TOOL_FAILED", error.message)) from error
        if isinstance(reply, types.InputRequiredResult):
            raise UnclearFailure(ToolError("TOOL_FAILED", _INPUT_NEEDED))
        failure = returned_error(reply, of_write=is_write)
        if failure is not None:
            raise failure
        return _data_of(reply)

    async def _check_definition(self) -> ToolListing:
        """List the server's tools, since it need not announce a change. Raises `ToolError` if the call must not go."""
        try:
            # If the tool's own timeout came first, a write that was never sent would be recorded as unknown.
            async with asyncio.timeout(self.tool.timeout / 2):
                listing = await self._link.list_tools()
        except (ServerUnavailable, TimeoutError) as error:
            logger.warning("The MCP server of %r cannot be used: %r", self.tool.name, str(error) or "it is slow")
            raise refusal("DEPENDENCY_FAILED", _UNREACHABLE) from None
        entries = [entry for entry in listing.entries if isinstance(entry, dict) and entry.get("name") == self._name]
        if not same_meaning(self._definition, by_name(entries).get(self._name)):
            logger.warning("The MCP tool %r has changed, and is refused until that is accepted.", self.tool.name)
            raise ToolError("DEFINITION_CHANGED", _CHANGED)
        return listing


def _data_of(reply: types.CallToolResult) -> Any:
    """A successful reply's structured content, or else its text, or else its blocks. The rest goes into a note."""
    texts = mcp_texts(reply)
    other_blocks = [block for block in reply.content if not isinstance(block, types.TextContent)]
    notes = [_BINARY_LEFT_OUT] if any(map(_is_binary, other_blocks)) else []
    if reply.structured_content is not None:
        data = reply.structured_content
        notes += texts
        notes += [serialize(_without_binary(block)) for block in other_blocks]
    elif other_blocks:
        data = [_without_binary(block) for block in reply.content]
    else:
        data = "\n".join(texts)
    return WithNote(data, "\n".join(notes)) if notes else data


def _is_binary(block: types.ContentBlock) -> bool:
    if isinstance(block, types.EmbeddedResource):
        return isinstance(block.resource, types.BlobResourceContents)
    return isinstance(block, types.ImageContent | types.AudioContent)


def _without_binary(block: types.ContentBlock) -> dict[str, Any]:
    return block.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=_LEFT_OUT)
