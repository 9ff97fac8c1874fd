"""The changes between two sets of contracts, and which of them break a caller."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from callwarden.contracts._compare import Note, compare, reworded
from callwarden.contracts._contract import Contract
from callwarden.schema._errors import SchemaError, quote
from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import to_strict


@dataclass(frozen=True, kw_only=True)
class Change:
    tool: str
    field: str | None
    breaking: bool
    versioned: bool  # the tool's version was raised, which is what allows a break
    message: str


def diff(old: Sequence[Contract], new: Sequence[Contract]) -> list[Change]:
    changes = []
    for before, after in _pairs(old, new):
        if before and after:
            versioned, notes = (after.version or 1) > (before.version or 1), list(_notes(before, after))
        else:
            versioned, notes = False, [Note(True, "tool removed") if before else Note(False, "new tool")]
        name = next(contract.name for contract in (after, before) if contract)
        changes += [
            Change(
                tool=name, field=note.path or None, breaking=note.breaking, versioned=versioned, message=note.message
            )
            for note in notes
        ]
    return sorted(changes, key=lambda change: change.tool)


def _pairs(old: Sequence[Contract], new: Sequence[Contract]) -> Iterator[tuple[Contract | None, Contract | None]]:
    """Tools pair by name, declared or sent. Namesakes pair by namespace, then in order."""
    sent = {contract.name: contract.wire_name for contract in (*old, *new) if contract.wire_name}
    namesakes: defaultdict[str, list[Contract]] = defaultdict(list)
    for contract in new:
        namesakes[sent.get(contract.name, contract.name)].append(contract)
    unpaired = []
    for contract in old:
        others = namesakes[sent.get(contract.name, contract.name)]
        index = next((index for index, other in enumerate(others) if other.namespace == contract.namespace), None)
        if index is None:
            unpaired.append((contract, others))
        else:
            yield contract, others.pop(index)
    for contract, others in unpaired:
        yield contract, others.pop(0) if others else None
    yield from ((None, contract) for others in namesakes.values() for contract in others)


def _notes(old: Contract, new: Contract) -> Iterator[Note]:
    if old.version and new.version and old.version != new.version:
        yield Note(new.version < old.version, f"version changed from {old.version} to {new.version}")
    if old.effect and new.effect and old.effect != new.effect:
        yield Note(new.effect == "write", f"a {old.effect} turned {new.effect}")
    elif old.effect == "read" and new.effect is None and new.mcp:
        yield Note(True, "no longer marked read-only, which in MCP makes it a write")
    if None not in (old.strict, new.strict) and old.strict != new.strict:
        yield Note(False, "now strict" if new.strict else "no longer strict")
    if old.policy is not None and new.policy is not None:
        yield from _settings(old.policy, new.policy)
    if old.mcp and new.mcp:
        yield from _settings(*(contract.annotations | {"readOnlyHint": None} for contract in (old, new)))
    if wording := reworded(old.description, new.description):
        yield Note(False, wording)
    old, new = _like(old, new), _like(new, old)
    old_strict, new_strict = _is_strict(old), _is_strict(new)
    if old_strict == new_strict and quote(old.parameters) == quote(new.parameters):
        return
    try:
        yield from compare(
            old.parameters, new.parameters, old_strict=old_strict, new_strict=new_strict, declared=new.declared
        )
    except SchemaError as error:
        yield Note(True, f"changed, and cannot be compared: {error}")


def _settings(old: dict[str, object], new: dict[str, object]) -> Iterator[Note]:
    for name in sorted(old | new):
        if old.get(name) != new.get(name):
            was, now = ("none" if side.get(name) is None else quote(side[name]) for side in (old, new))
            yield Note(False, f"{name} changed from {was} to {now}")


def _like(contract: Contract, other: Contract) -> Contract:
    """A declared schema as it is sent, when the other side is a definition that is only known as sent."""
    if contract.declared and contract.strict and not other.declared and _is_strict(other):
        with suppress(SchemaError):
            return replace(contract, parameters=to_strict(contract.parameters, typed=contract.typed).schema)
    return contract


def _is_strict(contract: Contract) -> bool:
    """Told nothing, the Responses API is strict wherever the schema allows."""
    if contract.strict is None:
        return not contract.mcp and not strict_faults(contract.parameters)
    return contract.strict
