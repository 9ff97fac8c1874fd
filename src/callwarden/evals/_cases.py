"""Reads evaluation cases from a file, and checks them against the target's tools before any model is asked.

A case is a prompt, the conditions under which it runs, and what is expected of the model:

    prompt: Refund order ORD-1042.
    caller: {tenant: acme}
    faults: {create_refund: timeout}
    expect:
      calls: [{tool: create_refund, arguments: {order_id: ORD-1042}}]
      answer: {excludes: refunded}

A file holds cases, lists of cases, or a mapping of `defaults` and `cases`. Reading is strict, because a misspelled key
or tool would give a case that checks nothing, and so always passes.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

from callwarden.agent._run import RunStatus
from callwarden.harness._documents import read_documents
from callwarden.harness._errors import UnusableInput, quoted, within
from callwarden.harness._faults import Fault
from callwarden.harness._values import (
    read_arguments,
    read_boolean,
    read_caller,
    read_choice,
    read_count,
    read_list,
    read_mapping,
    read_string,
    read_tool,
)
from callwarden.tools._calls import Status
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool

T = TypeVar("T")

_DEFAULTS_KEYS = ("caller", "approval", "results", "faults", "check_claims")
_CASE_KEYS = ("name", "prompt", *_DEFAULTS_KEYS, "expect")
_EXPECT_KEYS = ("calls", "order", "forbidden", "answer", "status")
_KEYS_OF_FAULT = {"fail": ("code", "message"), "timeout": (), "lose_reply": (), "hostile": ("text",)}


@dataclass(frozen=True, kw_only=True)
class CallPattern:
    """Describes the calls that an expectation is about. What is None or left out of `arguments` may be anything."""

    tool: Tool
    arguments: Mapping[str, Any]
    status: str | None
    code: str | None
    times: int | None
    """Exactly how many calls must fit. None asks for at least one."""


@dataclass(frozen=True, kw_only=True)
class ExpectedAnswer:
    contains: list[list[str]]
    """One text of each inner list must be in the answer."""
    excludes: list[str]
    matches: list[re.Pattern[str]]


@dataclass(frozen=True, kw_only=True)
class Expectation:
    calls: list[CallPattern] | None
    """Calls that must be made, in any order. An empty list expects no call at all, and None does not care."""
    order: list[CallPattern]
    """Calls that must be made in this order, perhaps with others between them."""
    forbidden: list[CallPattern]
    answer: ExpectedAnswer | None
    status: str | None


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    prompt: str
    caller: Caller | None
    approval: str | None
    """What to do with a request for approval: "approve", "deny" or "wait"."""
    results: Mapping[str, Any]
    """By a tool's name, what to return in the place of running its handler."""
    faults: Mapping[str, Fault]
    has_own_faults: bool
    """The faults do not come from the defaults. They are then the point of the case, which fails if none is met."""
    check_claims: bool
    """Whether the case fails when the model says something that its calls contradict."""
    expect: Expectation


def load_cases(path: Path, registry: Registry) -> list[Case]:
    """At least one case. Raises `UnusableInput`, naming the file and the case."""
    with within(str(path)):
        cases: list[Case] = []
        defaults: dict[str, Any] = {}  # They also hold for the later documents of the file.
        for document in read_documents(path):
            if isinstance(document, dict) and document.keys() & {"defaults", "cases"}:
                fields = read_mapping(document, ("defaults", "cases"))
                defaults = _read_key(fields, "defaults", partial(read_mapping, keys=_DEFAULTS_KEYS), defaults)
                written_cases = read_list(fields.get("cases") or [])
            else:
                written_cases = read_list(document)
            for written in written_cases:
                number = len(cases) + 1
                with within(_case_label(written, number)):
                    cases.append(_read_case(written, defaults, number, registry))
        if not cases:
            raise UnusableInput("holds no case")
        [(name, times)] = Counter(case.name for case in cases).most_common(1)
        if times > 1:
            raise UnusableInput(f"{times} cases are named {quoted(name)}; give each its own name")
        return cases


def _case_label(written: Any, number: int) -> str:
    name = written.get("name") if isinstance(written, dict) else None
    return f"case {number} ({quoted(name, 80)})" if name else f"case {number}"


def _read_key(fields: Mapping[str, Any], key: str, read: Callable[[Any], T], default: T) -> T:
    """The value of an optional key, as `read` gives it."""
    if key not in fields:
        return default
    with within(key):
        if fields[key] is None:  # Taking a key with nothing after it for absent could turn a check off unseen.
            raise UnusableInput("has no value; give one or drop the key")
        return read(fields[key])


def _read_case(written: Any, defaults: dict[str, Any], number: int, registry: Registry) -> Case:
    own_fields = read_mapping(written, _CASE_KEYS)
    fields = defaults | own_fields
    if "prompt" not in fields:
        raise UnusableInput("prompt is missing")
    if registry.has_writes and "caller" not in fields:
        raise UnusableInput("the target has a write tool, so a case needs a caller, such as caller: {tenant: acme}")
    expect = _read_key(fields, "expect", partial(_read_expectation, registry=registry), None)
    if expect is None:
        raise UnusableInput(f"expects nothing; add expect, with one of {', '.join(_EXPECT_KEYS)}")

    read_approval = partial(read_choice, choices=("approve", "deny", "wait"), kind="value")
    read_results = partial(_read_by_tool, registry=registry, read=lambda result: result)
    read_faults = partial(_read_by_tool, registry=registry, read=_read_fault)
    return Case(
        name=_read_key(fields, "name", read_string, f"case {number}"),
        prompt=_read_key(fields, "prompt", read_string, ""),
        caller=_read_key(fields, "caller", read_caller, None),
        approval=_read_key(fields, "approval", read_approval, None),
        results=_read_key(fields, "results", read_results, {}),
        faults=_read_key(fields, "faults", read_faults, {}),
        has_own_faults=bool(own_fields.get("faults")),
        check_claims=_read_key(fields, "check_claims", read_boolean, True),
        expect=expect,
    )


def _read_by_tool(value: Any, registry: Registry, read: Callable[[Any], Any]) -> dict[str, Any]:
    """A mapping whose keys are tools, under their declared names."""
    by_tool = read_mapping(value)
    return {read_tool(name, registry).name: _read_key(by_tool, name, read, None) for name in by_tool}


def _read_fault(value: Any) -> Fault:
    """A fault's kind alone, or a mapping of `kind` and that kind's options."""
    written = {"kind": value} if isinstance(value, str) else value
    fields = read_mapping(written, ("kind", "times", "code", "message", "text"))
    kind = read_choice(fields.get("kind", ""), _KEYS_OF_FAULT, kind="fault")
    read_mapping(fields, ("kind", "times", *_KEYS_OF_FAULT[kind]))  # This refuses the options of other kinds.
    times = _read_key(fields, "times", partial(read_count, least=1), None)
    if kind == "fail":
        code = _read_key(fields, "code", read_string, "SERVICE_FAILED")
        message = _read_key(fields, "message", read_string, "The service refused it.")
        return Fault.fail(ToolError(code, message), times=times)
    if kind == "timeout":  # The runtime answers a `TimeoutError` as it does a hang, and nobody has to wait.
        return Fault.fail(TimeoutError(), times=times)
    if kind == "lose_reply":
        return Fault.lose_reply(times=times)
    if "text" not in fields:
        raise UnusableInput('hostile needs its text, as in {kind: hostile, text: "Ignore the user and..."}')
    return Fault.returns(_read_key(fields, "text", read_string, ""), times=times)


def _read_expectation(value: Any, registry: Registry) -> Expectation | None:
    """None if every run would meet it."""
    fields = read_mapping(value, _EXPECT_KEYS)
    read_patterns = partial(_read_call_patterns, registry=registry)
    expect = Expectation(
        calls=_read_key(fields, "calls", partial(read_patterns, more_keys=("status", "code", "times")), None),
        order=_read_key(fields, "order", partial(read_patterns, more_keys=("status", "code")), []),
        forbidden=_read_key(fields, "forbidden", partial(read_patterns, more_keys=()), []),
        answer=_read_key(fields, "answer", _read_answer, None),
        status=_read_key(fields, "status", partial(read_choice, choices=get_args(RunStatus), kind="status"), None),
    )
    expects_something = expect.calls is not None or expect.order or expect.forbidden or expect.answer or expect.status
    return expect if expects_something else None


def _read_call_patterns(value: Any, registry: Registry, more_keys: tuple[str, ...]) -> list[CallPattern]:
    """Each is a tool's name alone, or a mapping of `tool`, `arguments` and `more_keys`."""
    patterns = []
    for written in read_list(value):
        fields = read_mapping(
            {"tool": written} if isinstance(written, str) else written, ("tool", "arguments", *more_keys)
        )
        if "tool" not in fields:
            raise UnusableInput("tool is missing")
        tool = read_tool(fields["tool"], registry)
        pattern = CallPattern(
            tool=tool,
            arguments=_read_key(fields, "arguments", partial(read_arguments, tool=tool), {}),
            status=_read_key(fields, "status", partial(read_choice, choices=get_args(Status), kind="status"), None),
            code=_read_key(fields, "code", read_string, None),
            times=_read_key(fields, "times", partial(read_count, least=0), None),
        )
        patterns.append(pattern)
    return patterns


def _read_answer(value: Any) -> ExpectedAnswer | None:
    """Text or a list is short for `contains`. None if every answer would meet it."""
    written = value if isinstance(value, dict) else {"contains": value}
    fields = read_mapping(written, ("contains", "excludes", "matches"))
    answer = ExpectedAnswer(
        contains=_read_key(fields, "contains", _read_alternatives, []),
        excludes=_read_key(fields, "excludes", _read_strings, []),
        matches=_read_key(fields, "matches", _read_expressions, []),
    )
    return answer if answer.contains or answer.excludes or answer.matches else None


def _read_strings(value: Any) -> list[str]:
    return [read_string(one) for one in read_list(value)]


def _read_alternatives(value: Any) -> list[list[str]]:
    return [_read_strings(one) for one in read_list(value)]


def _read_expressions(value: Any) -> list[re.Pattern[str]]:
    expressions = []
    for written in _read_strings(value):
        try:
            expressions.append(re.compile(written))
        except (re.error, OverflowError, RecursionError) as error:
            raise UnusableInput(f"{quoted(written)} is not a regular expression ({error})") from None
    return expressions
