"""Evaluation cases, read from a file and checked against the target's tools before any model is asked."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from callwarden.agent._run import RunStatus
from callwarden.harness._documents import read_documents
from callwarden.harness._faults import Fault
from callwarden.harness._input import (
    Unusable,
    count,
    mapping,
    one_of,
    read_arguments,
    read_caller,
    read_tool,
    several,
    shown,
    text,
    within,
)
from callwarden.tools._calls import Status
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool

T = TypeVar("T")

_SHARED = ("caller", "approval", "results", "faults", "check_claims")
_KEYS = ("name", "prompt", *_SHARED, "expect")
_EXPECT = ("calls", "order", "forbidden", "answer", "status")
_FAULTS = {"fail": ("code", "message"), "timeout": (), "lose_reply": (), "hostile": ("text",)}


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """The calls that an expectation is about."""

    tool: Tool
    arguments: Mapping[str, Any]
    status: str | None
    code: str | None
    times: int | None


@dataclass(frozen=True, kw_only=True)
class Answer:
    contains: list[list[str]]
    """One text of each list must be there."""
    excludes: list[str]
    matches: list[re.Pattern[str]]


@dataclass(frozen=True, kw_only=True)
class Expectation:
    calls: list[Pattern] | None
    """An empty list expects no call at all."""
    order: list[Pattern]
    forbidden: list[Pattern]
    answer: Answer | None
    status: str | None


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    prompt: str
    caller: Caller | None
    approval: str | None
    results: Mapping[str, Any]
    faults: Mapping[str, Fault]
    own_faults: bool
    """They do not come from the defaults, so they are what the case is about."""
    check_claims: bool
    expect: Expectation


def load_cases(path: Path, tools: Registry) -> list[Case]:
    """At least one case. Raises `Unusable`, naming the file and the case."""
    with within(str(path)):
        cases: list[Case] = []
        defaults: dict[str, Any] = {}
        for document in read_documents(path):
            written = several(document)
            if isinstance(document, dict) and document.keys() & {"defaults", "cases"}:
                written = several(mapping(document, ("defaults", "cases")).get("cases") or [])
                defaults = _field(document, "defaults", lambda value: mapping(value, _SHARED), defaults)
            for fields in written:
                name = fields.get("name") if isinstance(fields, dict) else None
                with within(f"case {len(cases) + 1}{f' ({shown(name, 80)})' if name else ''}"):
                    cases.append(_case(mapping(fields, _KEYS), defaults, len(cases) + 1, tools))
        if not cases:
            raise Unusable("holds no case")
        [(name, times)] = Counter(case.name for case in cases).most_common(1)
        if times > 1:
            raise Unusable(f"{times} cases are named {shown(name)}; give each its own name")
        return cases


def _field(fields: Mapping[str, Any], key: str, read: Callable[[Any], T], default: T) -> T:
    """A key with nothing after it is a mistake: reading it as absent could turn a check off unseen."""
    with within(key):
        if key in fields and fields[key] is None:
            raise Unusable("has no value; give one or drop the key")
        return read(fields[key]) if key in fields else default


def _case(own: dict[str, Any], defaults: dict[str, Any], number: int, tools: Registry) -> Case:
    fields = defaults | own
    if "prompt" not in fields:
        raise Unusable("prompt is missing")
    if tools.has_writes and "caller" not in fields:
        raise Unusable("the target has a write tool, so a case needs a caller, such as caller: {tenant: acme}")

    def by_tool(read: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
        return lambda given: {read_tool(name, tools).name: _field(given, name, read, None) for name in mapping(given)}

    expect = _field(fields, "expect", lambda value: _expectation(value, tools), None)
    if expect is None:
        raise Unusable(f"expects nothing; add expect, with one of {', '.join(_EXPECT)}")
    return Case(
        name=_field(fields, "name", text, f"case {number}"),
        prompt=_field(fields, "prompt", text, ""),
        caller=_field(fields, "caller", read_caller, None),
        approval=_field(fields, "approval", lambda value: one_of("value", value, ("approve", "deny", "wait")), None),
        results=_field(fields, "results", by_tool(lambda value: value), {}),
        faults=_field(fields, "faults", by_tool(_fault), {}),
        own_faults=bool(own.get("faults")),
        check_claims=_field(fields, "check_claims", _flag, True),
        expect=expect,
    )


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise Unusable(f"expected true or false, not {shown(value, 60)}")
    return value


def _fault(value: Any) -> Fault:
    fields = mapping({"kind": value} if isinstance(value, str) else value, ("kind", "times", "code", "message", "text"))
    kind = one_of("fault", fields.get("kind", ""), _FAULTS)
    mapping(fields, ("kind", "times", *_FAULTS[kind]))
    times = _field(fields, "times", lambda given: count(given, least=1), None)
    if kind == "fail":
        code = _field(fields, "code", text, "SERVICE_FAILED")
        return Fault.fail(ToolError(code, _field(fields, "message", text, "The service refused it.")), times=times)
    if kind == "timeout":  # the runtime answers as it does to a hang, and nobody waits
        return Fault.fail(TimeoutError(), times=times)
    if kind == "lose_reply":
        return Fault.lose_reply(times=times)
    if "text" not in fields:
        raise Unusable('hostile needs its text, as in {kind: hostile, text: "Ignore the user and..."}')
    return Fault.returns(_field(fields, "text", text, ""), times=times)


def _expectation(value: Any, tools: Registry) -> Expectation | None:
    fields = mapping(value, _EXPECT)

    def patterns(*keys: str) -> Callable[[Any], list[Pattern]]:
        return lambda given: [_pattern(one, ("tool", "arguments", *keys), tools) for one in several(given)]

    expect = Expectation(
        calls=_field(fields, "calls", patterns("status", "code", "times"), None),
        order=_field(fields, "order", patterns("status", "code"), []),
        forbidden=_field(fields, "forbidden", patterns(), []),
        answer=_field(fields, "answer", _answer, None),
        status=_field(fields, "status", lambda given: one_of("status", given, get_args(RunStatus)), None),
    )
    return expect if expect.calls is not None or any(vars(expect).values()) else None


def _pattern(value: Any, keys: tuple[str, ...], tools: Registry) -> Pattern:
    fields = mapping({"tool": value} if isinstance(value, str) else value, keys)
    if "tool" not in fields:
        raise Unusable("tool is missing")
    tool = read_tool(fields["tool"], tools)
    return Pattern(
        tool=tool,
        arguments=_field(fields, "arguments", lambda given: read_arguments(given, tool), {}),
        status=_field(fields, "status", lambda given: one_of("status", given, get_args(Status)), None),
        code=_field(fields, "code", text, None),
        times=_field(fields, "times", lambda given: count(given, least=0), None),
    )


def _answer(value: Any) -> Answer | None:
    fields = mapping(value if isinstance(value, dict) else {"contains": value}, ("contains", "excludes", "matches"))

    def texts(given: Any) -> list[str]:
        return [text(one) for one in several(given)]

    answer = Answer(
        contains=_field(fields, "contains", lambda given: [texts(one) for one in several(given)], []),
        excludes=_field(fields, "excludes", texts, []),
        matches=_field(fields, "matches", lambda given: [_expression(one) for one in texts(given)], []),
    )
    return answer if any(vars(answer).values()) else None


def _expression(written: str) -> re.Pattern[str]:
    try:
        return re.compile(written)
    except (re.error, OverflowError, RecursionError) as error:
        raise Unusable(f"{shown(written)} is not a regular expression ({error})") from None
