"""What `callwarden lint` reports: the ways in which a set of tools invites a model to make mistakes.

A rule is a function that takes a tool or one of its fields, and returns a message or None. The message gives the
reason and then the fix. Most rules judge by the English or French words in names and descriptions, so they can be
wrong. Each reports only what the contract shows, and stays silent on what it cannot know.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from callwarden.contracts._contract import Contract
from callwarden.contracts._lint_fields import Field, FieldRule, fields
from callwarden.contracts._lint_tools import TOOL_RULES, unlimited_amount
from callwarden.contracts._lint_unsafe import UNSAFE_FIELD_RULES
from callwarden.contracts._lint_vague import VAGUE_FIELD_RULES
from callwarden.schema._errors import SchemaError
from callwarden.schema._normal import normalise
from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import Strict, to_strict
from callwarden.wire._apis import translator_for

RULES = (
    "strict",
    *UNSAFE_FIELD_RULES,
    *VAGUE_FIELD_RULES,
    "unrecoverable-write",
    "unapproved-destructive",
    "unlimited-amount",
    "too-many-tools",
    "provider-strict",
)
_ERROR_RULES = ("strict", "bypass-flag")  # The other rules give warnings.
_MAX_TOOLS = 20  # OpenAI advises showing no more than this at the start of a turn.


@dataclass(frozen=True)
class LintFinding:
    rule: str
    severity: str
    """Either "error" or "warning"."""
    tool: str | None
    """None when it is about the whole set of tools."""
    field: str | None
    """The path of a parameter, such as `lines[].sku`. None when it is about the whole tool."""
    message: str


def lint(contracts: Sequence[Contract], *, api: str | None = None) -> list[LintFinding]:
    """The findings on tools that a model is shown together. `api` adds those that hold for one model API only."""
    findings = [finding for tool in contracts for finding in _lint_tool(tool)]
    shown = sum(not tool.deferred for tool in contracts)
    if shown > _MAX_TOOLS:
        message = (
            f"{shown} tools are shown at once, and a model chooses worse past {_MAX_TOOLS}. "
            "Split them among agents, or show only those that the task needs."
        )
        findings.append(_finding("too-many-tools", None, None, message))
    if api is not None:
        findings += _not_strict_on(api, contracts)
    return findings


def _not_strict_on(api: str, contracts: Sequence[Contract]) -> Iterator[LintFinding]:
    """A finding for each strict tool that this API's strict mode cannot take beside the others."""
    translator = translator_for(api)
    conversions: dict[str, Strict] = {}
    for tool in sorted(contracts, key=lambda tool: tool.effect != "write"):
        if tool.strict:
            with contextlib.suppress(SchemaError):  # The rule "strict" reports it.
                conversions[tool.name] = to_strict(tool.parameters, typed=tool.typed)
    for name, reason in zip(conversions, translator.strict_exceptions(list(conversions.values())), strict=True):
        if reason:
            message = (
                f"It {reason}, so it goes to {translator.title} without strict mode. Its calls are still validated, "
                "but more of them may be refused. Simplify its parameters, or show fewer tools at once."
            )
            yield _finding("provider-strict", name, None, message)


def _finding(rule: str, tool: str | None, field: str | None, message: str) -> LintFinding:
    severity = "error" if rule in _ERROR_RULES else "warning"
    return LintFinding(rule, severity, tool, field or None, message)


def _lint_tool(tool: Contract) -> Iterator[LintFinding]:
    if not tool.strict:
        # The two steps below both need the normal form, so it is made once. If it fails, they report the error.
        with contextlib.suppress(SchemaError):
            tool = replace(tool, parameters=normalise(tool.parameters))
    faults = _strict_mode_faults(tool)
    try:
        all_fields = list(fields(tool))
    except SchemaError as error:  # The schema is too malformed to have fields.
        all_fields = []
        faults = faults or [error]

    for fault in faults:
        yield _finding("strict", tool.name, fault.field, _as_message(fault))
    for rule, check in TOOL_RULES.items():
        message = check(tool)
        if message:
            yield _finding(rule, tool.name, None, message)
    amount = unlimited_amount(tool, all_fields)
    if amount is not None:
        message = "The model alone decides this amount. Give the tool limits=, require= or approval=."
        yield _finding("unlimited-amount", tool.name, amount.path, message)
    # The branches of a union often repeat a field, and so its findings.
    yield from dict.fromkeys(finding for field in all_fields for finding in _lint_field(field))


def _lint_field(field: Field) -> list[LintFinding]:
    # A field that should be removed gets no advice on how to write it better.
    return _apply(UNSAFE_FIELD_RULES, field) or _apply(VAGUE_FIELD_RULES, field)


def _apply(rules: dict[str, FieldRule], field: Field) -> list[LintFinding]:
    findings = []
    for rule, check in rules.items():
        message = check(field)
        if message:
            findings.append(_finding(rule, field.tool.name, field.path, message))
    return findings


def _strict_mode_faults(tool: Contract) -> list[SchemaError]:
    """Why the API would refuse a strict tool's schema, or why another tool could not be made strict."""
    if tool.strict:
        # A strict callwarden tool has none: it would have raised when it was declared.
        # Nor do OpenAI's rules hold for a definition that was written for another provider.
        return [] if tool.declared or tool.api else strict_faults(tool.parameters)
    try:
        to_strict(tool.parameters, typed=tool.typed)
    except SchemaError as fault:
        return [SchemaError(fault.field, f"{fault.problem}, so the tool cannot be made strict", fault.fix)]
    return []


def _as_message(fault: SchemaError) -> str:
    subject = "It" if fault.field else "Its schema"
    fix = fault.fix[:1].upper() + fault.fix[1:]
    return f"{subject} {fault.problem}. {fix}."
