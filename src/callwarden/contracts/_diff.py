"""What `callwarden diff` reports: the changes between two sets of tools, and which of them break a caller.

Tools are paired by name. For each pair, the version, effect, policy and description are compared here, and the two
schemas are handed to `compare`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from callwarden.contracts._compare import compare
from callwarden.contracts._compare_limits import compare_limits
from callwarden.contracts._contract import Contract
from callwarden.contracts._difference import Difference, compare_descriptions
from callwarden.schema._errors import SchemaError, quote
from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import to_strict
from callwarden.wire._apis import translator_for


@dataclass(frozen=True, kw_only=True)
class Change:
    """One line of the report."""

    tool: str
    field: str | None
    """The path of a parameter, such as `lines[].sku`. None for the tool as a whole."""
    breaking: bool
    """Whether a call that was right for the old tool may fail, or do something else, with the new one."""
    versioned: bool
    """Whether the tool's version was raised, which is what makes a breaking change acceptable."""
    message: str


def diff(old: Sequence[Contract], new: Sequence[Contract]) -> list[Change]:
    """Every change from the old tools to the new ones, sorted by tool."""
    changes = []
    for old_tool, new_tool in _pair_tools(old, new):
        if old_tool and new_tool:
            versioned = (new_tool.version or 1) > (old_tool.version or 1)
            changes += [_change(new_tool, found, versioned) for found in _compare_tools(old_tool, new_tool)]
        elif old_tool:
            changes.append(_change(old_tool, Difference("tool removed", breaking=True), versioned=False))
        elif new_tool:
            changes.append(_change(new_tool, Difference("new tool", breaking=False), versioned=False))
    return sorted(changes, key=lambda change: change.tool)


def _change(tool: Contract, difference: Difference, versioned: bool) -> Change:
    return Change(
        tool=tool.name,
        field=difference.path or None,
        breaking=difference.breaking,
        versioned=versioned,
        message=difference.message,
    )


def _pair_tools(old: Sequence[Contract], new: Sequence[Contract]) -> Iterator[tuple[Contract | None, Contract | None]]:
    """Each old tool with its new form. None stands for the missing side of a tool that was removed or added.

    Tools pair by the name that the model is sent, since a recorded request knows no other. Where several have the same
    name, those of the same namespace pair first, and the rest pair in order.
    """
    wire_names = {tool.name: tool.wire_name for tool in (*old, *new) if tool.wire_name}
    unpaired_new: defaultdict[str, list[Contract]] = defaultdict(list)
    for tool in new:
        unpaired_new[wire_names.get(tool.name, tool.name)].append(tool)

    unpaired_old = []
    for tool in old:
        same_name = unpaired_new[wire_names.get(tool.name, tool.name)]
        namespaces = [candidate.namespace for candidate in same_name]
        if tool.namespace in namespaces:
            yield tool, same_name.pop(namespaces.index(tool.namespace))
        else:
            unpaired_old.append(tool)
    for tool in unpaired_old:
        same_name = unpaired_new[wire_names.get(tool.name, tool.name)]
        yield tool, same_name.pop(0) if same_name else None
    for same_name in unpaired_new.values():
        for tool in same_name:
            yield None, tool


def _compare_tools(old: Contract, new: Contract) -> Iterator[Difference]:
    """What one side does not know, such as the version of a plain definition, is not reported as a change."""
    if old.version and new.version and old.version != new.version:
        yield Difference(f"version changed from {old.version} to {new.version}", breaking=new.version < old.version)
    if old.effect and new.effect and old.effect != new.effect:
        yield Difference(f"a {old.effect} turned {new.effect}", breaking=new.effect == "write")
    elif old.effect == "read" and new.effect is None and new.mcp:
        yield Difference("no longer marked read-only, which in MCP makes it a write", breaking=True)
    if old.strict is not None and new.strict is not None and old.strict != new.strict:
        yield Difference("now strict" if new.strict else "no longer strict", breaking=False)
    if old.policy is not None and new.policy is not None:
        without_limits = {"limits": None}
        yield from _compare_settings(old.policy | without_limits, new.policy | without_limits)
        yield from compare_limits(old.policy.get("limits"), new.policy.get("limits"))
    if old.mcp and new.mcp:
        already_reported = {"readOnlyHint": None}  # It is the effect.
        yield from _compare_settings(old.annotations | already_reported, new.annotations | already_reported)
    yield from compare_descriptions(old.description, new.description)
    # A provider may be sent one tool in several forms. The one that differs least is the one that was recorded.
    pairs = [(_in_form_of(new, old), _in_form_of(old, new))]
    pairs += [(form, replace(new, strict=False)) for form in _forms_for_api_of(new, old)]
    pairs += [(replace(old, strict=False), form) for form in _forms_for_api_of(old, new)]
    yield from min((_compare_parameters(*pair) for pair in pairs), key=len)


def _compare_settings(old: dict[str, object], new: dict[str, object]) -> Iterator[Difference]:
    for name in sorted(old | new):
        old_value = old.get(name)
        new_value = new.get(name)
        if old_value != new_value:
            yield Difference(f"{name} changed from {_setting(old_value)} to {_setting(new_value)}", breaking=False)


def _setting(value: object) -> str:
    return "none" if value is None else quote(value)


def _compare_parameters(old: Contract, new: Contract) -> list[Difference]:
    old_strict = _is_strict(old)
    new_strict = _is_strict(new)
    # The JSON texts are compared, because in Python True equals 1.
    if old_strict == new_strict and quote(old.parameters) == quote(new.parameters):
        return []
    try:
        return compare(
            old.parameters, new.parameters, old_strict=old_strict, new_strict=new_strict, declared=new.declared
        )
    except SchemaError as error:
        return [Difference(f"changed, and cannot be compared: {error}", breaking=True)]


def _in_form_of(other: Contract, tool: Contract) -> Contract:
    """The tool, with its schema in a form that can be compared with the other's.

    A callwarden tool holds its schema as it was declared, and a plain definition holds it as it is sent. When a strict
    one of each is compared, the declared schema is converted, or the conversion itself would show as a change.
    """
    needs_conversion = tool.declared and tool.strict and not other.declared and _is_strict(other)
    if not needs_conversion:
        return tool
    try:
        return replace(tool, parameters=to_strict(tool.parameters, typed=tool.typed).schema)
    except SchemaError:
        return tool


def _forms_for_api_of(other: Contract, tool: Contract) -> list[Contract]:
    """If the other is a definition for a provider with its own schema rules, the tool as that provider may get it."""
    if other.declared or other.api is None or not (tool.declared and tool.strict):
        return []
    try:
        schemas = translator_for(other.api).sent_schemas(to_strict(tool.parameters, typed=tool.typed))
    except SchemaError:
        return []
    return [replace(tool, parameters=schema, strict=False) for schema in schemas]


def _is_strict(tool: Contract) -> bool:
    if tool.strict is not None:
        return tool.strict
    # When a definition does not say, the Responses API uses strict mode if the schema allows it. MCP has no such mode.
    return not tool.mcp and not strict_faults(tool.parameters)


def loosened_limits(old: Sequence[Contract], new: Sequence[Contract]) -> list[Change]:
    """The limits that a tool of both sets has lost, or that may now let more through."""
    changes = []
    for old_tool, new_tool in _pair_tools(old, new):
        if old_tool and new_tool and old_tool.policy is not None and new_tool.policy is not None:
            differences = compare_limits(old_tool.policy.get("limits"), new_tool.policy.get("limits"))
            changes += [_change(new_tool, each, versioned=False) for each in differences if each.breaking]
    return changes
