"""Finds the tool contracts in a parsed JSON document.

People point lint and diff at whatever they have, so a document may be any of these:

- one tool definition, or a list of them;
- a request to a model API, with its `tools` or `functions`;
- an MCP `tools/list` reply, with or without its JSON-RPC wrapper;
- a lock file.

Any other document gives no contracts and no error, since a folder usually holds other JSON files too. But inside a list
of tools, an entry that cannot be read is an error: skipping it would hide a tool from review.
"""

from dataclasses import replace
from typing import Any

from callwarden.contracts._contract import Contract, ContractError
from callwarden.contracts._lock_format import LOCK_MARK, read_lock
from callwarden.schema._definitions import SCHEMA_KEYS, read_definition
from callwarden.schema._errors import SchemaError
from callwarden.wire._apis import translator_for

# All the keys that a tool with no parameters may have.
_KEYS_WITHOUT_SCHEMA = frozenset({"name", "description", "strict", "title", "annotations"})
_API_BY_SCHEMA_KEY = {"input_schema": "anthropic", "parametersJsonSchema": "gemini"}


def read_contracts(document: object, *, among_tools: bool = False) -> list[Contract]:
    """The function tools in one JSON value. Raises `ContractError`.

    `among_tools` says that the value is one line of a JSON Lines file whose other lines hold tools. It is then held to
    the same standard as an entry in a list of tools.
    """
    if isinstance(document, list):
        return _read_list(document) if any(map(_looks_like_tool, document)) else []
    if not isinstance(document, dict):
        return _read_entry(document) if among_tools else []
    if LOCK_MARK in document:
        return read_lock(document)
    if _looks_like_tool(document):
        return _read_entry(document)

    body = document["result"] if isinstance(document.get("result"), dict) else document
    tool_lists = [body[key] for key in ("tools", "functions") if isinstance(body.get(key), list)]
    is_request = "messages" in body or "input" in body or "contents" in body  # A request may well have no tools.
    if among_tools and not tool_lists and not is_request:
        return _read_entry(body)
    return [contract for tools in tool_lists for contract in _read_list(tools)]


def _looks_like_tool(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    if entry.get("type") in ("function", "namespace") or "function" in entry or "functionDeclarations" in entry:
        return True
    # A name alone does not make a tool: package.json has one too.
    has_schema = any(key in entry for key in SCHEMA_KEYS)
    is_tool_without_schema = "description" in entry and entry.keys() <= _KEYS_WITHOUT_SCHEMA
    return "name" in entry and (has_schema or is_tool_without_schema)


def _read_list(entries: list[Any]) -> list[Contract]:
    contracts = []
    for number, entry in enumerate(entries, 1):
        try:
            contracts += _read_entry(entry)
        except ContractError as error:
            raise ContractError(f"tool {number}: {error}") from None
    return contracts


def _read_entry(entry: object) -> list[Contract]:
    """The contracts of one entry in a list of tools: one for a function, and any number for a namespace."""
    if not isinstance(entry, dict):
        raise ContractError("not a JSON object")
    if entry.get("type") == "namespace":
        if not isinstance(entry.get("tools"), list):
            raise ContractError("a namespace with no list of tools")
        return [replace(contract, namespace=str(entry.get("name"))) for contract in _read_list(entry["tools"])]
    if isinstance(entry.get("functionDeclarations"), list):
        return _read_list(entry["functionDeclarations"])
    if "type" in entry and not _looks_like_tool(entry):
        return []  # A hosted or custom tool, such as web search, has no schema to review.
    return [_read_function(entry)]


def _read_function(entry: dict[str, Any]) -> Contract:
    try:
        definition = read_definition(entry)
    except SchemaError as error:
        raise ContractError(f"{error.field} {error.problem}; {error.fix}") from None
    api = next((api for key, api in _API_BY_SCHEMA_KEY.items() if key in entry), None)
    return Contract(
        name=definition.name if api is None else translator_for(api).tool_name(definition.name),
        api=api,
        description=definition.description,
        parameters=definition.parameters,
        strict=definition.strict,
        effect=_effect_from_hints(definition.annotations),
        mcp="inputSchema" in entry,
        annotations=definition.annotations,
        deferred=entry.get("defer_loading") is True,
    )


def _effect_from_hints(hints: dict[str, Any]) -> str | None:
    """The effect that MCP's annotations state, or None if they state none."""
    if hints.get("readOnlyHint") is True:
        return "read"
    if hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True:
        return "write"
    return None
