"""The plain statement that replaces an answer which would not tell the truth.

Its words are all the language file's. From a call it takes only an id, and nothing from a result, as a tool's text or
the model's could be hostile.
"""

import re
from collections.abc import Iterable

from callwarden.claims._check import check
from callwarden.claims._language import Language, language_of
from callwarden.claims._outcomes import Outcome, Record
from callwarden.claims._subjects import read_name
from callwarden.claims._unsettled import open_records, unsettled
from callwarden.claims._words import words

_ID = re.compile(r"#?(?:[A-Za-z]{1,12}[-_]?){0,2}[0-9][A-Za-z0-9]{0,31}(?:[-_][A-Za-z]?[0-9][A-Za-z0-9]{0,11}){0,4}")


def statement(outcomes: Iterable[Outcome], *, like: str) -> str:
    """Say what was done, what failed, what is unknown and what awaits approval, in the language of `like`."""
    outcomes = list(outcomes)
    language = language_of(words(like[:2000]))
    left = open_records(unsettled(outcomes))
    done = [Record(outcome) for outcome in outcomes if outcome.write and outcome.status == "succeeded"]
    # The failure of a repeat says nothing of the first call, which may have happened or has.
    firsts = [record for record in (*left, *done) if record.outcome.status != "failed"]
    left = [one for one in left if one.outcome.status != "failed" or not any(_repeats(one, other) for other in firsts)]
    text = "\n".join(dict.fromkeys(_line(record, language) for record in (*done, *left)))
    if not text:
        return language.statement["nothing"]
    # Calls that their labels cannot tell apart would make the text contradict itself.
    return language.statement["mixed"] if check(text, outcomes).clause else text


def _repeats(record: Record, first: Record) -> bool:
    if record.outcome.tool != first.outcome.tool:
        return False
    return record.is_same(first) if first.outcome.status == "unknown" else record.shares_values(first, at_least=0)


def _line(record: Record, language: Language) -> str:
    outcome = record.outcome
    actions, things = read_name(outcome.tool)
    action = next((language.labels[cue] for cue in sorted(actions) if cue in language.labels), language.labels["do"])
    about = [language.labels[cue] for cue in things if cue in language.labels and cue not in language.actions][-1:]
    about += [value for name in record.keys for value in record.values[name] if _ID.fullmatch(value)][:1]
    kind = "already" if record.was_done else outcome.status
    if not outcome.write and (not record.has_no_tool or "read" in actions):
        kind = "unread"
    sentence = language.statement.get(kind, language.statement["unknown"])
    line = sentence.format(action=action, about=f" ({' '.join(about)})" if about else "")
    return line[0].upper() + line[1:]
