"""Writes the plain statement that is shown instead of an answer that misreports what happened.

It has one line for each write and each failed read, such as "The refund (order O-1) did not go through."

All its words come from a language file. It takes nothing from a result, and only an id from a call's arguments,
because text from a tool or from the model could be hostile.
"""

import re
from collections.abc import Iterable

from callwarden.claims._call_cues import is_meant_as_write, read_tool_name
from callwarden.claims._check import check
from callwarden.claims._language import Language, language_of
from callwarden.claims._outcomes import Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome
from callwarden.claims._unsettled import unsettled, with_blocking_calls
from callwarden.claims._words import words

# An id that is safe to show, such as "#W123" or "ORD-2024-17". Its form leaves little room for a message.
_SAFE_ID = re.compile(
    r"#?(?:[A-Za-z]{1,12}[-_]?){0,2}"  # Up to two prefixes.
    r"[0-9][A-Za-z0-9]{0,31}"  # The main part, which starts with a digit.
    r"(?:[-_][A-Za-z]?[0-9][A-Za-z0-9]{0,11}){0,4}"  # Up to four more parts, each with a digit.
)
_LANGUAGE_SAMPLE_LENGTH = 2000


def statement(outcomes: Iterable[Outcome], *, like: str) -> str:
    """Say what was done, what failed, what is unknown and what awaits approval, in the language of the text `like`."""
    outcomes = list(outcomes)
    language = language_of(words(like[:_LANGUAGE_SAMPLE_LENGTH]))
    lines = [_line(call, language) for call in _calls_to_report(outcomes)]
    if not lines:
        return language.statement["nothing"]
    text = "\n".join(dict.fromkeys(lines))  # Equal lines are said once.
    # Two calls may get the same label and differ in status. The text would then contradict itself, so it is checked
    # like any other answer, and gives way to a more general sentence.
    if check(text, outcomes).clause:
        return language.statement["mixed"]
    return text


def _calls_to_report(outcomes: list[Outcome]) -> list[ParsedOutcome]:
    """The successful writes, and then the calls that did not succeed and that no later success made up for."""
    successes = [ParsedOutcome(outcome) for outcome in outcomes if outcome.write and outcome.status == "succeeded"]
    calls = successes + with_blocking_calls(unsettled(outcomes))
    # The failure of a repeat is left out. It says nothing about the original, which has happened or still may.
    originals = [call for call in calls if call.outcome.status != "failed"]
    return [
        call
        for call in calls
        if call.outcome.status != "failed" or not any(_repeats(call, original) for original in originals)
    ]


def _repeats(call: ParsedOutcome, original: ParsedOutcome) -> bool:
    if call.outcome.tool != original.outcome.tool:
        return False
    if original.outcome.status == "unknown":
        return call.is_same_record(original)
    return call.values_recur_in(original, at_least=0)


def _line(call: ParsedOutcome, language: Language) -> str:
    name = read_tool_name(call.outcome.tool)
    labels = language.labels
    action_labels = [labels[action] for action in sorted(name.actions) if action in labels]
    action = action_labels[0] if action_labels else labels["do"]

    # The record is named by the last thing in the tool's name and by the first id in the arguments: "order O-1".
    thing_labels = [labels[thing] for thing in name.things if thing in labels and thing not in language.actions]
    ids = [value for key in call.key_names for value in call.values[key] if _SAFE_ID.fullmatch(value)]
    record = " ".join(thing_labels[-1:] + ids[:1])

    template = language.statement.get(_template_name(call), language.statement["unknown"])
    line = template.format(action=action, about=f" ({record})" if record else "")
    return line[0].upper() + line[1:]


def _template_name(call: ParsedOutcome) -> str:
    """Which sentence of the language file's `[statement]` section fits the call."""
    if not is_meant_as_write(call):
        return "unread"
    return "already" if call.was_already_done else call.outcome.status
