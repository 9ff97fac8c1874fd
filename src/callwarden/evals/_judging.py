"""Compares a finished run with what its case expects, and words each difference. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from callwarden._internals import ToolView, sent_arguments
from callwarden.evals._wording import wording_problems
from callwarden.harness._errors import quoted
from callwarden.schema._errors import clip
from callwarden.schema._json import parse

if TYPE_CHECKING:
    from callwarden import Result, Run, Tool
    from callwarden.evals._cases import CallPattern, Expectation

_MALFORMED_CODES = ("INVALID_ARGUMENTS", "LIMIT_EXCEEDED")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_LEADING_ZERO = re.compile(r"0[0-9]")
_MAX_CALLS_LISTED = 5


def unmet_expectations(expect: Expectation, run: Run[Any], *, default_statuses: Sequence[str]) -> Iterator[str]:
    """One line for each expectation that the run does not meet.

    `default_statuses` are those that the run may end with when the case names none.
    """
    statuses = [expect.status] if expect.status else default_statuses
    if run.status not in statuses:
        reason = f" ({run.reason})" if run.reason else ""
        yield f"status: the run is {run.status}{reason}, not {statuses[0]}"
    if expect.calls == [] and run.results:
        yield f"calls: expected none; got {_describe_calls(run.results)}"
    yield from _missing_calls(expect.calls or [], run.results)
    if not _are_in_order(expect.order, run.results):
        wanted = ", then ".join(_describe_pattern(pattern) for pattern in expect.order)
        yield f"order: expected {wanted}; got {_describe_calls(run.results)}"
    for pattern in expect.forbidden:
        forbidden = [result for result in run.results if _is_call_of(pattern, result, any_spelling=True)]
        if forbidden:
            yield f"forbidden: {_describe_calls(forbidden)}"
    if expect.answer:
        yield from wording_problems(expect.answer, run.text)


def _are_in_order(patterns: Sequence[CallPattern], results: Sequence[Result]) -> bool:
    # `any` uses up the iterator as far as its match, so each pattern is looked for after the one before it.
    remaining = iter(results)
    return all(any(_fits(pattern, result) for result in remaining) for pattern in patterns)


def _missing_calls(patterns: Sequence[CallPattern], results: Sequence[Result]) -> Iterator[str]:
    """A pattern with `times` needs exactly so many calls. Any other needs one call that no other pattern has used.

    Giving each pattern the first call that fits would let a broad pattern take the only call of a narrow one. So the
    calls are assigned as in bipartite matching: a pattern may take a used call if its user can move to another.
    """
    calls_fitting = [[n for n, result in enumerate(results) if _fits(pattern, result)] for pattern in patterns]
    pattern_of_call: dict[int, int] = {}

    def assign_call(pattern_index: int, tried_calls: set[int]) -> bool:
        for call in calls_fitting[pattern_index]:
            if call in tried_calls:
                continue
            tried_calls.add(call)
            if call not in pattern_of_call or assign_call(pattern_of_call[call], tried_calls):
                pattern_of_call[call] = pattern_index
                return True
        return False

    for index, pattern in enumerate(patterns):
        if pattern.times is None:
            is_met = assign_call(index, set())
            how_often = " again" if calls_fitting[index] else ""
        else:
            is_met = len(calls_fitting[index]) == pattern.times
            how_often = f" {pattern.times} time(s)"
        if not is_met:
            of_same_tool = [result for result in results if result.tool == pattern.tool.name]
            got = _describe_calls(of_same_tool or results)
            yield f"calls: expected {_describe_pattern(pattern)}{how_often}; got {got}"


def _fits(pattern: CallPattern, result: Result) -> bool:
    """Whether a call and its ending meet the pattern. A malformed call does only if the pattern names its code."""
    code_fits = result.code == pattern.code if pattern.code else result.code not in _MALFORMED_CODES
    status_fits = pattern.status in (None, result.status)
    return code_fits and status_fits and _is_call_of(pattern, result)


def _is_call_of(pattern: CallPattern, result: Result, *, any_spelling: bool = False) -> bool:
    """Whether the call is of the pattern's tool and has the pattern's arguments, however it ended.

    `any_spelling` also takes values that only look alike. It is for forbidden calls, which must not slip through.
    """
    if result.tool != pattern.tool.name:
        return False
    if not pattern.arguments:
        return True
    raw = sent_arguments(result)
    try:
        sent = dict(parse(raw or "{}") if isinstance(raw, str) else raw)
    except Exception:
        return False

    fingerprint = _fingerprint(pattern.tool, sent)
    if fingerprint is None:  # The call is not valid, so its values can be compared only as they were written.
        return _has_values_like(sent, pattern)
    if any_spelling and _has_values_like(sent, pattern):
        return True
    # The pattern may give only some arguments. They equal the call's own exactly when putting them into the call
    # changes nothing after validation, which also fills in the defaults.
    return fingerprint == _fingerprint(pattern.tool, sent | dict(pattern.arguments))


def _fingerprint(tool: Tool, arguments: dict[str, Any]) -> str | None:
    """Equal for arguments that mean the same to the tool. None if they are not valid."""
    view = ToolView(tool)
    try:
        return view.fingerprint(view.validate(arguments))
    except Exception:
        return None


def _has_values_like(sent: dict[str, Any], pattern: CallPattern) -> bool:
    return all(_look_alike(sent.get(name), value) for name, value in pattern.arguments.items())


def _look_alike(sent: Any, wanted: Any) -> bool:
    """19.9 looks like "19.90", and an accent looks the same however it is encoded."""
    sent_text = _as_text(sent)
    wanted_text = _as_text(wanted)
    if _is_quantity(sent_text) and _is_quantity(wanted_text):
        return Decimal(sent_text) == Decimal(wanted_text)
    return sent_text == wanted_text or sent == wanted


def _as_text(value: Any) -> str:
    return normalize("NFC", value if isinstance(value, str) else repr(value))


def _is_quantity(text: str) -> bool:
    """Digits with a leading zero are a code, so "010" is not 10."""
    return bool(_NUMBER.fullmatch(text)) and not _LEADING_ZERO.match(text)


def _describe_pattern(pattern: CallPattern) -> str:
    words = [pattern.tool.name]
    if pattern.arguments:
        words.append(quoted(pattern.arguments))
    ending = " ".join(part for part in (pattern.status, pattern.code) if part)
    if ending:
        words.append(f"({ending})")
    return " ".join(words)


def _describe_calls(results: Sequence[Result]) -> str:
    described = []
    for result in results[:_MAX_CALLS_LISTED]:
        arguments = " ".join(str(sent_arguments(result)).split())
        described.append(f"{clip(result.tool, 64)} {clip(arguments, 160)} ({result.code or result.status})")
    if len(results) > _MAX_CALLS_LISTED:
        described.append(f"{len(results) - _MAX_CALLS_LISTED} more")
    return ", ".join(described) or "no call"
