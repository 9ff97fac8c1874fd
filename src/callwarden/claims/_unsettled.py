"""Finds the unsettled calls of a run: those that did not succeed, and that no later success made up for.

They are the only calls that an answer can falsely report as done. A refund that failed and was then retried with
success is settled, and the answer may say that it was made. An accepted write makes up for an earlier failure too, but
is itself unsettled until it has finished.
"""

from collections.abc import Iterable
from dataclasses import replace

from callwarden.claims._outcomes import NO_WORDS, Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome


def unsettled(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The unsettled outcomes, in their order."""
    # Parsing loads the language files, so it is done only when needed, and once for each outcome.
    parsed_by_id: dict[int, ParsedOutcome] = {}

    def parse(outcome: Outcome) -> ParsedOutcome:
        if id(outcome) not in parsed_by_id:
            parsed_by_id[id(outcome)] = ParsedOutcome(outcome)
        return parsed_by_id[id(outcome)]

    def supersedes(success: Outcome, outcome: Outcome) -> bool:
        if success.tool != outcome.tool and not parse(outcome).is_unknown_tool:
            return False
        return parse(outcome).is_superseded_by(parse(success))

    later_successes: list[Outcome] = []
    found = []
    for outcome in reversed(list(outcomes)):
        if outcome.status == "succeeded":
            later_successes.append(outcome)
        elif not any(supersedes(success, outcome) for success in later_successes):
            found.append(outcome)
            if outcome.status == "accepted":
                later_successes.append(outcome)
    found.reverse()
    return found


def with_blocking_calls(unsettled_outcomes: list[Outcome]) -> list[ParsedOutcome]:
    """The outcomes, parsed. Before each call that was held comes the unknown call that held it, if that is missing.

    The unknown call may belong to another run, and so not be among the outcomes. The answer still must not say that
    it succeeded or that it failed. All that we know of it is its tool, so it borrows the held call's arguments.
    """
    unknown_tools = {outcome.tool for outcome in unsettled_outcomes if outcome.status == "unknown"}
    calls = []
    for outcome in unsettled_outcomes:
        call = ParsedOutcome(outcome)
        if call.held_by and call.held_by not in unknown_tools:
            words = outcome._words if call.held_by == outcome.tool else NO_WORDS
            calls.append(
                ParsedOutcome(replace(outcome, tool=call.held_by, status="unknown", _words=words), given=outcome)
            )
        calls.append(call)
    return calls
