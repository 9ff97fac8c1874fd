"""When two calls are one operation, and the names under which a turn and its calls are found again. Pure.

A call id alone is never a key: real models reuse ids, and a retry gets a new one. The digests made here are stored, so
their recipes may never change.
"""

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from callwarden.ledger._digests import digest, owner_digest
from callwarden.ledger._record import OperationRecord
from callwarden.tools._context import Caller
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool

_MOST_FIELDS_TO_REORDER = 6  # They have 720 orders. A longer key of format 1 is found in its declared order alone.

_sorted_json = json.JSONEncoder(sort_keys=True, default=str).encode


class NormalArguments(str):
    """What `normal_arguments` gave. It stands for the arguments from then on, and is not parsed again."""


def identities(tool: Tool, caller: Caller, run_id: str, key: str | None, fingerprint: str) -> list[str]:
    """The call's identity, followed by the other digests under which its key may be stored. Empty for a setter."""
    assert isinstance(tool.effect, Write)
    if key is not None:
        return identities_of_key(tool, caller.tenant, key)
    if tool.effect.dedupe:
        return [digest("call", owner_digest(caller.tenant, caller.user), run_id, tool.name, fingerprint)]
    return []


def identities_of_key(tool: Tool, tenant: str, key: str) -> list[str]:
    """`key` is what the tool's key gave: a callback's text, or a JSON list of the fields' values in declared order."""
    fields = key_fields(tool)
    if len(fields) < 2:
        return [digest("key", tenant, tool.name, key)]

    # The order of the fields means nothing, so their values are stored in the order of their names. Format 1 stored
    # them in declared order, and renaming a field can change the order too, so every order is looked up.
    declared = json.loads(key)
    by_name = [value for _, value in sorted(zip(fields, declared, strict=True))]
    can_reorder = len(fields) <= _MOST_FIELDS_TO_REORDER
    orders: Iterable[Sequence[str]] = itertools.permutations(by_name) if can_reorder else (by_name, declared)
    texts = [json.dumps(order, separators=(",", ":")) for order in orders]
    digests = (digest(recipe, tenant, tool.name, text) for recipe in ("key fields", "key") for text in texts)
    return list(dict.fromkeys(digests))


def key_fields(tool: Tool) -> Sequence[str]:
    """The parameters that make up the tool's key. Empty if it has no key, or a callback gives it."""
    key = tool.effect.key if isinstance(tool.effect, Write) else None
    return () if key is None or callable(key) else key


def forms_of(draft: OperationRecord) -> tuple[str, str]:
    """Two digests of a call's arguments, as validated and as sent. A deploy that adds a default changes the first."""
    return draft.fingerprint, digest("sent", normal_arguments(draft.sent))


def call_name(run: str, turn_key: str, position: int, tool_name: str, arguments: NormalArguments) -> str:
    """The name under which a call finds its operation when its turn is executed again."""
    return digest("recall", run, turn_key, position, tool_name, arguments)


def parsed_arguments(arguments: Any) -> Any:
    """A call's unchecked arguments as values. Text that is no JSON stays text."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else dict(arguments)
    except (ValueError, RecursionError):
        return arguments


def normal_arguments(arguments: object) -> NormalArguments:
    """The same text for a call's arguments, whether they come back as JSON text or as a mapping."""
    if isinstance(arguments, NormalArguments):
        return arguments
    try:
        return NormalArguments(_sorted_json(parsed_arguments(arguments)))
    except (TypeError, ValueError, RecursionError):
        return NormalArguments()


def declarations_digest(tools: Iterable[Tool]) -> str:
    """A digest of all that decides which writes are related: each write tool's parameters, key and resource.

    An operation that was stored with another digest may predate a deploy, and is read again by today's tools.
    """
    declared = []
    for tool in sorted(tools, key=lambda tool: tool.name):
        if isinstance(tool.effect, Write):
            key, resource = _source_of(tool.effect.key), _source_of(tool._options.get("resource"))
            declared.append([tool.name, tool.version, tool._declared, key, resource])
    return digest("declarations", json.dumps(declared, default=str))


def _source_of(option: Any) -> object:
    """A template or a list of names as it is. For a callback, its name and its code, which an edit to it changes."""
    if not callable(option):
        return option
    code = getattr(option, "__code__", None)
    if code is None:
        return type(option).__qualname__
    constants = [constant for constant in code.co_consts if isinstance(constant, str | int)]
    return [code.co_qualname, code.co_code.hex(), code.co_names, constants]
