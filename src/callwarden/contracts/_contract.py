"""A tool's contract, and the documents that hold contracts: definition files and locks."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from callwarden.schema._definitions import read_definition
from callwarden.schema._errors import SchemaError

LOCK_MARK = "callwarden_lock"
_LOCK_FORMAT = 1
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")
_BARE_KEYS = frozenset({"name", "description", "strict", "title", "annotations"})
_LOCKED = {
    **dict.fromkeys(("name", "effect", "description"), str),
    **dict.fromkeys(("strict", "typed"), bool),
    **dict.fromkeys(("policy", "parameters"), dict),
    "version": int,
}


class ContractError(ValueError):
    """A document that cannot be read as contracts."""


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What is known of one tool. A definition file tells no version and no policy; a target or a lock tells all."""

    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool | None
    effect: str | None = None
    version: int | None = None
    policy: dict[str, Any] | None = None  # approval, scopes, key...; an option that is not set is left out
    wire_name: str | None = None  # when the API would refuse `name`
    typed: bool = False  # the schema comes from Python types, which changes how it is sent
    mcp: bool = False
    annotations: dict[str, Any] = field(default_factory=dict)
    namespace: str = ""
    deferred: bool = False  # not shown to the model until it searches for it

    @property
    def declared(self) -> bool:
        """True when `parameters` is what the developer declared, which callwarden converts before sending."""
        return self.policy is not None


def write_lock(contracts: Iterable[Contract]) -> str:
    """Tools go by name. Fields keep their order, since a model fills them in that order."""
    tools = [
        {
            "name": contract.name,
            **({"wire_name": contract.wire_name} if contract.wire_name else {}),
            "version": contract.version,
            "effect": contract.effect,
            "strict": contract.strict,
            "typed": contract.typed,
            "policy": dict(sorted((contract.policy or {}).items())),
            "description": contract.description,
            "parameters": contract.parameters,
        }
        for contract in sorted(contracts, key=lambda contract: contract.name)
    ]
    return json.dumps({LOCK_MARK: _LOCK_FORMAT, "tools": tools}, indent=2, ensure_ascii=False) + "\n"


def read_contracts(document: object, *, among_tools: bool = False) -> list[Contract]:
    """The function tools of one JSON value: a tool, a list, a request, a `tools/list` reply or a lock.

    With `among_tools`, as on one line of many, a value that is none of these is a fault, as it would be in a list.
    """
    if isinstance(document, list):
        return list(_listed(document)) if any(map(_is_tool, document)) else []
    if not isinstance(document, dict):
        return list(_entry(document)) if among_tools else []
    if LOCK_MARK in document:
        return _read_lock(document)
    if _is_tool(document):
        return list(_entry(document))
    if isinstance(document.get("result"), dict):  # JSON-RPC
        document = document["result"]
    lists = [tools for key in ("tools", "functions") if isinstance(tools := document.get(key), list)]
    if among_tools and not lists and document.keys().isdisjoint(("messages", "input")):
        return list(_entry(document))
    return [contract for tools in lists for contract in _listed(tools)]


def _is_tool(entry: object) -> bool:
    """A name alone does not make a tool: most JSON files have one."""
    if not isinstance(entry, dict):
        return False
    if entry.get("type") in ("function", "namespace") or "function" in entry:
        return True
    bare = "description" in entry and entry.keys() <= _BARE_KEYS
    return "name" in entry and (bare or any(key in entry for key in _SCHEMA_KEYS))


def _listed(entries: list[Any]) -> Iterator[Contract]:
    for number, entry in enumerate(entries, 1):
        try:
            yield from _entry(entry)
        except ContractError as error:
            raise ContractError(f"tool {number}: {error}") from None


def _entry(entry: object) -> Iterator[Contract]:
    if not isinstance(entry, dict):
        raise ContractError("not a JSON object")
    if entry.get("type") == "namespace":
        if not isinstance(entry.get("tools"), list):
            raise ContractError("a namespace with no list of tools")
        yield from (replace(contract, namespace=str(entry.get("name"))) for contract in _listed(entry["tools"]))
    elif _is_tool(entry) or "type" not in entry:  # any other is a hosted or custom tool, which has no schema
        yield _function(entry)


def _function(entry: dict[str, Any]) -> Contract:
    try:
        definition = read_definition(entry)
    except SchemaError as error:
        raise ContractError(f"{error.field} {error.problem}; {error.fix}") from None
    hints = definition.annotations
    if hints.get("readOnlyHint") is True:
        effect: str | None = "read"
    else:
        effect = "write" if hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True else None
    return Contract(
        name=definition.name,
        description=definition.description or "",
        parameters=definition.parameters,
        strict=definition.strict,
        effect=effect,
        mcp="inputSchema" in entry,
        annotations=hints,
        deferred=entry.get("defer_loading") is True,
    )


def _read_lock(lock: dict[str, Any]) -> list[Contract]:
    if lock[LOCK_MARK] != _LOCK_FORMAT:
        raise ContractError(
            f"a lock of format {lock[LOCK_MARK]!r}; this callwarden reads {_LOCK_FORMAT}, so upgrade it"
        )
    if not isinstance(lock.get("tools"), list):
        raise ContractError("a damaged lock, with no list of tools")
    contracts = []
    for number, entry in enumerate(lock["tools"], 1):
        for key, kind in _LOCKED.items():
            if not (isinstance(entry, dict) and isinstance(entry.get(key), kind)):
                raise ContractError(f"a damaged lock: tool {number} has no valid {key}")
        wire_name = str(entry["wire_name"]) if "wire_name" in entry else None
        contracts.append(Contract(**{key: entry[key] for key in _LOCKED}, wire_name=wire_name))
    return contracts
