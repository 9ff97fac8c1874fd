"""A server's definitions as tools: what each is trusted to be, and what its replies prove."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from callwarden.integrations.mcp._link import Link, Listing, Unusable
from callwarden.runtime._events import logger
from callwarden.schema._names import wire_name
from callwarden.tools._context import Context
from callwarden.tools._effects import Read, Write
from callwarden.tools._errors import DefinitionError, ToolError, UnclearFailure, refusal
from callwarden.tools._returned import returned_error
from callwarden.tools._tool import Tool

Definition: TypeAlias = dict[str, Any]
Declaration: TypeAlias = Read | Write | Mapping[str, Any]

# What a model reads or what we rely on. Icons and metadata may change freely.
_MEANING = ("name", "description", "inputSchema", "outputSchema", "annotations")
_UNREACHABLE = ("DEPENDENCY_FAILED", "Not run: the tool's server could not be reached.")
_CHANGED = ("DEFINITION_CHANGED", "Not run: its server has changed this tool, which must be reviewed first.")


def by_name(listed: Sequence[Any]) -> dict[str, Definition]:
    """Each tool's definition. One that has no name goes by its place; a name used twice holds both, as `twins`."""
    found: dict[str, Definition] = {}
    for number, raw in enumerate(listed, 1):
        definition = {key: raw[key] for key in _MEANING if raw.get(key) is not None} if isinstance(raw, dict) else {}
        name = definition["name"] if isinstance(definition.get("name"), str) else f"#{number}"
        if found.setdefault(name, definition) != definition:
            found[name] = {"twins": [*found[name].get("twins", [found[name]]), definition]}
    return found


def version_of(definition: Definition) -> int:
    """Equal in every process, so that an approval or a stored run never carries over to another definition."""
    return int(hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:7], 16) + 1


@dataclass(frozen=True, kw_only=True)
class Converter:
    link: Link
    prefix: str
    declared: Mapping[str, Mapping[str, Any]]
    trust_hints: bool

    def convert(self, definitions: Mapping[str, Definition]) -> tuple[tuple[Tool, ...], dict[str, str]]:
        """The tools, and why each of the others was left out. A fault in a declaration raises."""
        tools: dict[str, Tool] = {}
        skipped: dict[str, str] = {}
        for name, definition in definitions.items():
            options = self._options(name, definition)
            try:
                contract = self._contract(name, definition, options)
            except DefinitionError as error:
                skipped[name] = str(error)
                logger.warning("The MCP tool %r was left out: %r", name, str(error))
                continue
            handler = _Handler(self.link, definition)
            tool = handler.tool = contract._replace(handler=handler.run, **options)
            if (other := tools.setdefault(wire_name(tool.name), tool)) is not tool:
                raise DefinitionError(f'Tool {tool.name}: it clashes with {other.name}; declare another "name".')
        return tuple(tools.values()), skipped

    def _contract(self, name: str, definition: Definition, options: Mapping[str, Any]) -> Tool:
        """All that the server alone answers for."""
        if "twins" in definition:
            raise DefinitionError(f"Tool {name}: the server gives this name to several tools, so none can be trusted.")
        return Tool.from_schema(definition, lambda ctx, args: None, Read(), strict=options.get("strict") is not False)

    def _options(self, name: str, definition: Definition) -> dict[str, Any]:
        declared = self.declared.get(name, {})
        assumed = {} if "effect" in declared else self._assumed(definition.get("annotations"))
        return {"name": self.prefix + name, **assumed, **declared, "version": version_of(definition)}

    def _assumed(self, hints: Any) -> dict[str, Any]:
        hints = hints if self.trust_hints and isinstance(hints, dict) else {}
        if hints.get("readOnlyHint") is True:
            return {"effect": Read()}
        return {"effect": Write(), "approval": hints.get("destructiveHint") is not False}


def read_declarations(declare: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(declare, Mapping):
        raise DefinitionError(f'declare is {declare!r}; give a dict, such as {{"git_status": Read()}}.')
    read = {}
    for name, given in declare.items():
        if not isinstance(given, Read | Write | Mapping):
            raise DefinitionError(f'Tool {name}: declare Read(), Write(), or a dict of options with an "effect".')
        options = read[name] = dict(given) if isinstance(given, Mapping) else {"effect": given}
        if not isinstance(options.get("effect", Read()), Read | Write):
            raise DefinitionError(f"Tool {name}: effect is {options['effect']!r}; give Read() or Write().")
        if fixed := options.keys() & {"version", "handler"}:
            raise DefinitionError(f"Tool {name}: its {fixed.pop()} comes from the server; drop that option.")
    return read


class _Handler:
    tool: Tool

    def __init__(self, link: Link, definition: Definition) -> None:
        self._link, self._definition, self._name = link, definition, definition["name"]

    async def run(self, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        listing = await self._check()
        # The runtime's word, not the tool's: a copy of the tool may have been given another effect.
        is_write = ctx.operation_id is not None
        meta = {"callwarden/operation_id": ctx.operation_id} if is_write else None
        try:
            reply = await self._link.call(listing, self._name, dict(args), meta)
        except Unusable:  # raised only before anything is sent
            raise refusal(*_UNREACHABLE) from None
        except ConnectionClosedError as error:
            raise ConnectionError("The MCP server closed the connection.") from error
        except MCPError as error:
            raise UnclearFailure(ToolError("TOOL_FAILED", error.message)) from error
        failure = returned_error(reply, of_write=is_write)
        if failure is not None:
            raise failure
        return _data(reply)

    async def _check(self) -> Listing:
        """Servers need not announce a change, so ask. Ending well before the timeout keeps a write known not sent."""
        try:
            async with asyncio.timeout(self.tool.timeout / 2):
                listing = await self._link.listing()
        except (Unusable, TimeoutError) as error:
            logger.warning("The MCP server of %r cannot be used: %r", self.tool.name, str(error) or "it is slow")
            raise refusal(*_UNREACHABLE) from None
        named = [raw for raw in listing.definitions if isinstance(raw, dict) and raw.get("name") == self._name]
        if by_name(named).get(self._name) != self._definition:
            logger.warning("The MCP tool %r has changed, and is refused until that is accepted.", self.tool.name)
            raise ToolError(*_CHANGED)
        return listing


def _text(reply: types.CallToolResult) -> str:
    return "\n".join(block.text for block in reply.content if isinstance(block, types.TextContent))


def _data(reply: types.CallToolResult) -> Any:
    if reply.structured_content is not None:
        return reply.structured_content
    if all(isinstance(block, types.TextContent) for block in reply.content):
        return _text(reply)
    # A model cannot read base64, and it would crowd out the rest.
    left_out: Any = {"data": True, "meta": True, "annotations": True, "resource": {"blob", "meta"}}
    return [
        block.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=left_out) for block in reply.content
    ]
