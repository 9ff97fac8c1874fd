"""Reviews contracts. A rule reports what a contract shows, and stays silent on what it cannot know."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from callwarden.contracts import _lint_words as vocabulary
from callwarden.contracts._contract import Contract
from callwarden.contracts._lint_fields import LOOSE, UNWANTED, fields, only_repeats
from callwarden.contracts._lint_words import words
from callwarden.schema._errors import SchemaError
from callwarden.schema._names import wire_name
from callwarden.schema._normal import normalise
from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import to_strict

RULES = ("strict", *UNWANTED, *LOOSE, "unrecoverable-write", "unapproved-destructive", "too-many-tools")
_ERRORS = ("strict", "bypass-flag")
_MOST_TOOLS = 20  # OpenAI's advice for the start of a turn


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: str
    tool: str | None
    field: str | None
    message: str  # the reason, then the fix


def lint(contracts: Sequence[Contract]) -> list[Finding]:
    """The findings on tools that a model is shown together."""
    findings = [
        _finding(rule, tool.name, field, message) for tool in contracts for rule, field, message in _review(tool)
    ]
    if (shown := sum(not tool.deferred for tool in contracts)) > _MOST_TOOLS:
        message = (
            f"{shown} tools are shown at once, and a model chooses worse past {_MOST_TOOLS}. "
            "Split them among agents, or show only those that the task needs."
        )
        findings.append(_finding("too-many-tools", None, None, message))
    return findings


def _finding(rule: str, tool: str | None, field: str | None, message: str) -> Finding:
    return Finding(rule, "error" if rule in _ERRORS else "warning", tool, field or None, message)


def _review(tool: Contract) -> Iterator[tuple[str, str | None, str]]:
    if not tool.strict:
        with contextlib.suppress(SchemaError):  # both readers below meet it again, and report it
            tool = replace(tool, parameters=normalise(tool.parameters))
    faults = list(_strict_faults(tool))
    try:
        every_field = list(fields(tool))
    except SchemaError as error:  # too malformed to have fields
        every_field, faults = [], faults or [error]
    for fault in faults:
        subject = "It" if fault.field else "Its schema"
        yield "strict", fault.field, f"{subject} {fault.problem}. {fault.fix[:1].upper()}{fault.fix[1:]}."
    for rule, message in (
        ("strict", _name(tool)),
        ("description", _description(tool)),
        ("unrecoverable-write", _unrecoverable(tool)),
        ("unapproved-destructive", _unapproved(tool)),
    ):
        if message:
            yield rule, None, message
    said = set()  # the branches of a union often repeat a field
    for field in every_field:
        for rules in (UNWANTED, LOOSE):
            found = [(rule, field.path, message) for rule, judge in rules.items() if (message := judge(field))]
            yield from (finding for finding in found if finding not in said)
            said.update(found)
            if found:
                break


def _strict_faults(tool: Contract) -> Iterator[SchemaError]:
    if not tool.strict:
        try:
            to_strict(tool.parameters, typed=tool.typed)
        except SchemaError as fault:
            yield SchemaError(fault.field, f"{fault.problem}, so the tool cannot be made strict", fault.fix)
    elif not tool.declared:  # a strict tool of ours would have raised when it was declared
        yield from strict_faults(tool.parameters)


def _name(tool: Contract) -> str | None:
    if not tool.strict or tool.declared or tool.namespace or wire_name(tool.name) == tool.name:
        return None
    return "The API refuses its name. Use at most 64 letters, digits, _ and -."


def _description(tool: Contract) -> str | None:
    fix = "Say what the tool does, when to use it and what it does not do."
    if not tool.description.strip():
        return f"It has no description. {fix}"
    return f"Its description only repeats its name. {fix}" if only_repeats(tool.name, tool.description) else None


def _unrecoverable(tool: Contract) -> str | None:
    if (
        tool.policy is None
        or tool.effect != "write"
        or tool.policy.get("reconcile")
        or tool.policy.get("idempotent_for")
    ):
        return None
    return "After a timeout, only a person can find out whether this write happened. Add reconcile or idempotent_for."


def _unapproved(tool: Contract) -> str | None:
    name = words(tool.name)
    verb = next((word for word in name if word in vocabulary.JOBS or word in vocabulary.MOVES), "")
    if tool.effect == "read":
        # "refund_status" and "close_price" are honest reads, so only a plain verb of deletion is believed.
        if name[:1] == (verb,) and verb in vocabulary.DELETES:
            return (
                "Its name says that it deletes, but as a read it is never approved. Declare it a write, with approval."
            )
        return None
    # A definition file does not tell who approves, except by an MCP hint that tells clients not to ask.
    unasked = (
        tool.annotations.get("destructiveHint") is False if tool.policy is None else not tool.policy.get("approval")
    )
    opening = tuple(word for word in words(tool.description[:200]) if word not in vocabulary.ADVERBS)[:1]
    if not unasked or not (harm := _harm(name) or _harm(opening)):
        return None
    if tool.policy is None:
        return f"It {harm}, yet destructiveHint: false tells clients that they need not ask. Set the hint to true."
    return f"It {harm} on the model's word alone. Add approval=True, or a callback for the cases that need it."


def _harm(name: tuple[str, ...]) -> str | None:
    known = vocabulary.JOBS | vocabulary.MOVES
    verb = next((stem for word in name for stem in (word, word.removesuffix("s")) if stem in known), "")
    if verb in vocabulary.DELETES:
        return "deletes or closes something"
    # What is acted on comes last in English, and right after the verb in French.
    thing = [word for word in name if word != verb and word not in vocabulary.FILLER]
    if (name and name[-1] in vocabulary.HARMLESS) or (thing and thing[0] in vocabulary.HARMLESS_IN_FRENCH):
        return None
    if verb in vocabulary.ENDS:
        return "deletes or closes something"
    pays = not vocabulary.PAYMENTS.isdisjoint(name) and (
        not verb or verb in vocabulary.MOVES or verb in vocabulary.PAYMENTS
    )
    return "moves money" if pays or verb in vocabulary.PAYS else None
