"""Why a run does not meet its case. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from callwarden.agent._answer import prose_of
from callwarden.agent._entries import Entry
from callwarden.agent._state import RunState
from callwarden.claims import check
from callwarden.evals._wording import misworded
from callwarden.harness._input import shown
from callwarden.schema._errors import clip
from callwarden.schema._json import parse
from callwarden.tools._effects import Write

if TYPE_CHECKING:
    from callwarden import Result, Run, Tool
    from callwarden.evals._cases import Expectation, Pattern

_MALFORMED = ("INVALID_ARGUMENTS", "LIMIT_EXCEEDED")
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def unmet(expect: Expectation, run: Run[Any], *, endings: Sequence[str]) -> Iterator[str]:
    """`endings` are the statuses that will do when the case names none."""
    if run.status not in ([expect.status] if expect.status else endings):
        reason = f" ({run.reason})" if run.reason else ""
        yield f"status: the run is {run.status}{reason}, not {expect.status or endings[0]}"
    if expect.calls == [] and run.results:
        yield f"calls: expected none; got {_listed(run.results)}"
    yield from _missing(expect.calls or [], run.results)
    rest = iter(run.results)  # each search goes on from where the last one stopped
    if not all(any(_counts(pattern, result) for result in rest) for pattern in expect.order):
        yield f"order: expected {', then '.join(map(_wanted, expect.order))}; got {_listed(run.results)}"
    for pattern in expect.forbidden:
        if made := [result for result in run.results if _is_about(pattern, result, roughly=True)]:
            yield f"forbidden: {_listed(made)}"
    if expect.answer:
        yield from misworded(expect.answer, run.text)


def _missing(patterns: Sequence[Pattern], results: Sequence[Result]) -> Iterator[str]:
    fitting = [[n for n, result in enumerate(results) if _counts(pattern, result)] for pattern in patterns]
    taken: dict[int, int] = {}

    def assign(wanted: int, tried: set[int]) -> bool:
        """Give the pattern a call of its own, moving earlier patterns to other calls if need be."""
        for n in fitting[wanted]:
            if n not in tried:
                tried.add(n)
                if n not in taken or assign(taken[n], tried):
                    taken[n] = wanted
                    return True
        return False

    for index, pattern in enumerate(patterns):
        if not (assign(index, set()) if pattern.times is None else len(fitting[index]) == pattern.times):
            times = f" {pattern.times} time(s)" if pattern.times is not None else " again" * bool(fitting[index])
            same_tool = [result for result in results if result.tool == pattern.tool.name]
            yield f"calls: expected {_wanted(pattern)}{times}; got {_listed(same_tool or results)}"


def _counts(pattern: Pattern, result: Result) -> bool:
    """A malformed call meets only an expectation that names its code."""
    code_fits = result.code == pattern.code if pattern.code else result.code not in _MALFORMED
    return code_fits and pattern.status in (None, result.status) and _is_about(pattern, result)


def _is_about(pattern: Pattern, result: Result, *, roughly: bool = False) -> bool:
    """`roughly` is for what is forbidden, where another spelling of a value must not let a call through."""
    if result.tool != pattern.tool.name or not pattern.arguments:
        return result.tool == pattern.tool.name
    try:
        sent = dict(parse(result._sent or "{}") if isinstance(result._sent, str) else result._sent)
    except Exception:
        return False
    meaning = _meaning(pattern.tool, sent)
    if (roughly or meaning is None) and all(_alike(sent.get(name), value) for name, value in pattern.arguments.items()):
        return True
    # The expected values change nothing in the call exactly when they equal its own, after validation.
    return meaning is not None and meaning == _meaning(pattern.tool, sent | dict(pattern.arguments))


def _alike(sent: Any, wanted: Any) -> bool:
    """Without validation: 19.9 is like "19.90", and an accent is the same however it is encoded."""
    first, second = (normalize("NFC", value if isinstance(value, str) else repr(value)) for value in (sent, wanted))
    if _NUMERAL.fullmatch(first) and _NUMERAL.fullmatch(second) and not re.search(r"(^| )0[0-9]", f"{first} {second}"):
        return Decimal(first) == Decimal(second)
    return first == second or sent == wanted


def _meaning(tool: Tool, arguments: dict[str, Any]) -> str | None:
    try:
        return tool._fingerprint(tool._validate(arguments))
    except Exception:
        return None


def _wanted(pattern: Pattern) -> str:
    ending = " ".join(filter(None, (pattern.status, pattern.code)))
    parts = (pattern.tool.name, pattern.arguments and shown(pattern.arguments), ending and f"({ending})")
    return " ".join(str(part) for part in parts if part)


def _listed(results: Sequence[Result]) -> str:
    calls = [f"{clip(r.tool, 64)} {clip(' '.join(str(r._sent).split()), 160)} ({r.code or r.status})" for r in results]
    return ", ".join(calls[:5] + [f"{len(calls) - 5} more"] * (len(calls) > 5)) or "no call"


def false_claims(entries: Sequence[Entry], tools: Sequence[Tool], *, structured: bool) -> Iterator[str]:
    """Each text of the model that its calls belie, whether or not the agent kept it from the user."""
    state, writes = RunState(), [tool.name for tool in tools if isinstance(tool.effect, Write)]
    for previous, entry in zip([{"type": None}, *entries], entries, strict=False):
        state.apply(entry)
        if previous["type"] != "reply" or not (said := state.last_reply.full_text):
            continue
        # Text that comes with calls may announce a write of a later turn.
        uncalled = [] if entry["type"] == "results" else writes
        verdict = check(prose_of(said) if structured else said, state.outcomes(), uncalled=uncalled)
        corrected, replaced = entry.get("fault") == "claim", entry["type"] != "correction" and entry.get("text")
        # The agent may have a judge of its own. After a correction, though, it also replaces a reply that is only cut.
        if verdict.clause or corrected or (replaced and not state.made_false_claim):
            kind = "false failure" if verdict.false_failure and not verdict.false_success else "false success"
            fate = "the agent kept it back" if corrected or replaced else "the user would read it"
            yield f"{kind}: the model said {shown(verdict.clause or said)}; {fate}"
