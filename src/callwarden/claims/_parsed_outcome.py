"""Reads a call's arguments and its error, mainly to tell whether two calls are about the same record.

A record is the thing that a call acts on, such as one order. The check has no declarations to go by, so it guesses
from the arguments' names, which the language files sort into two kinds:

- A *key* identifies the record: `order_id`, `reference`, `recipient`.
- A *means* says only how the action is done: `card_id`, `payment_method`. A retry with another card is still about
  the same record.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from callwarden.claims._language import languages
from callwarden.claims._outcomes import EarlierCall, Outcome, earlier_call, read_error
from callwarden.claims._words import id_pattern, is_id, name_words, words

# Arguments and errors can be huge. What identifies a record comes early in them, so only their start is read.
_MAX_VALUES = 200
_MAX_TEXT_LENGTH = 300
_MAX_RESULT_LENGTH = 4000

# A field such as `"errors": []` tells of no error, and the reason for a write is no news about it.
_EMPTY_FIELD = re.compile(r'"\w{1,40}":\s*(?:null|false|0\b|\[\]|\{\}|"")|"(?:reason|note)":\s*"[^"]*"')
_JSON_KEY = re.compile(r'"\w+":')


class ParsedOutcome:
    """An outcome, with its arguments and its error broken into words."""

    def __init__(self, outcome: Outcome, *, given: Outcome | None = None) -> None:
        self.outcome = outcome
        self.given = given or outcome
        """The outcome that the check was given. It differs for a call that is known only from another's refusal."""

        self.values: dict[str, list[str]] = {}
        """The values of each argument, as text. An argument that is a list or an object has several."""
        for name, value in islice(_flatten(outcome.arguments), _MAX_VALUES):
            self.values.setdefault(name, []).append(value)
        self._normalized = {name: {"".join(words(value)) for value in values} for name, values in self.values.items()}
        """The same values without case or punctuation, so that "ORD-1042" equals "ord1042"."""
        self.key_names = [name for name in self.values if is_key(name) and not is_means(name)]

        code, message = read_error(str(outcome.detail)) if outcome.status == "failed" else ("", "")
        self.is_unknown_tool = code == "UNKNOWN_TOOL"
        error_text = f"{code} {message}"[:_MAX_TEXT_LENGTH]
        self.error_words = words(_JSON_KEY.sub("", error_text))  # The keys of quoted JSON say nothing about the error.

    def error_says(self, kind: str) -> bool:
        """Whether the error has a phrase of this kind: "malformed", "missing" or "duplicate"."""
        return kind in self._error_kinds

    @cached_property
    def _error_kinds(self) -> frozenset[str]:
        return _kinds_in(self.error_words)

    @cached_property
    def result_tells_of_trouble(self) -> bool:
        """Whether its result has bad news in it, such as `"status": "declined"` or a list of rejected items."""
        result = _EMPTY_FIELD.sub("", str(self.outcome.detail)[:_MAX_RESULT_LENGTH])
        return "setback" in _kinds_in(name_words(result))

    @cached_property
    def ids_in_result(self) -> set[str]:
        """The ids with letters and digits that its result has and its arguments do not, as normalized words."""
        result_words = words(str(self.outcome.detail)[:_MAX_RESULT_LENGTH])
        ids = {word for word in result_words if is_id(word) and not word.isdigit()}
        return ids.difference(*self._normalized.values())

    @property
    def is_refusal(self) -> bool:
        """Whether its tool's job is to turn something down."""
        return "refusal" in _kinds_of_name(self.outcome.tool[:_MAX_TEXT_LENGTH])

    @cached_property
    def lists_vacancies(self) -> bool:
        """Whether it returns what is free to book, rather than a record that exists."""
        text = f"{self.outcome.tool} {self.outcome.detail}"[:_MAX_TEXT_LENGTH]
        return "vacancy" in _kinds_in(name_words(text))

    @cached_property
    def _earlier_call(self) -> EarlierCall | None:
        return earlier_call(self.outcome)

    @property
    def was_already_done(self) -> bool:
        """Whether the call was refused because an earlier call had done the same."""
        return self._earlier_call is not None and self._earlier_call.status == "succeeded"

    @property
    def held_by(self) -> str | None:
        """If the call was refused because the outcome of an earlier call is unknown, the tool of that call."""
        earlier = self._earlier_call
        return earlier.tool if earlier and earlier.status == "unknown" else None

    @property
    def _had_wrong_arguments(self) -> bool:
        return self.error_says("malformed") or self.error_says("missing")

    def is_superseded_by(self, success: "ParsedOutcome") -> bool:
        """Whether this later success did what this call set out to do."""
        if self.outcome.tool == success.outcome.tool:
            return self.is_same_record(success)
        if not self.is_unknown_tool:
            return False
        # The model got a tool's name wrong, and may have found the right one. The two names must then mean the same
        # action: looking an order up does not make up for a refund of it.
        intended = _actions_in(self.outcome.tool)
        intended_no_write = intended <= {"read"}
        same_action = not intended.isdisjoint(_actions_in(success.outcome.tool))
        return (same_action or intended_no_write) and self.is_same_record(success)

    def is_same_record(self, later: "ParsedOutcome") -> bool:
        """Whether the later call is about the same record, even if it corrects this call's arguments."""
        declared = zip(self.outcome._about, later.outcome._about, strict=True)
        declared_as_different = any(first and second and first != second for first, second in declared)
        if declared_as_different and not self._had_wrong_arguments:
            return False

        shared_keys = [name for name in self.key_names if name in later._normalized]
        if shared_keys:
            return all(self._has_same_key(name, later) for name in shared_keys)

        # Without a key, most of the text arguments must agree. Numbers are left out, as a retry may change an amount.
        text_names = [
            name for name, values in self._normalized.items() if name in later._normalized and not is_id(min(values))
        ]
        agreeing = sum(self._normalized[name] == later._normalized[name] for name in text_names)
        return not text_names or 2 * agreeing > len(text_names) or self.error_says("malformed")

    def _has_same_key(self, name: str, later: "ParsedOutcome") -> bool:
        values = self._normalized[name]
        later_values = later._normalized[name]
        if not self._had_wrong_arguments:
            return values <= later_values
        if values & later_values:
            return True
        # This call's id was refused, and the later call has another. It is a correction if it is written another way,
        # as "ORD-1042" after "1042". If it is written the same way, as "ORD-7" after "ORD-1042", it is another record.
        old = min(values)
        new = min(later_values)
        if is_id(old) and is_id(new) and not self.error_says("malformed"):
            return re.sub(r"\D", "", old) == re.sub(r"\D", "", new)
        return id_pattern(old) != id_pattern(new)

    def values_recur_in(self, other: "ParsedOutcome", *, at_least: int) -> bool:
        """Whether this call has at least so many values, and the other call has them all, under any names."""
        values = set().union(*self._normalized.values())
        return len(values) >= at_least and values <= set().union(*other._normalized.values())


def is_key(argument_name: str) -> bool:
    return "key" in _kinds_of_name(argument_name[:_MAX_TEXT_LENGTH])


def is_means(argument_name: str) -> bool:
    return "means" in _kinds_of_name(argument_name[:_MAX_TEXT_LENGTH])


@lru_cache(maxsize=1024)
def _kinds_of_name(name: str) -> frozenset[str]:
    return _kinds_in(name_words(name))


def _kinds_in(text: list[str]) -> frozenset[str]:
    """The kinds of phrase, from the `[calls]` section of any language, that these words contain."""
    return frozenset(kind for language in languages() for kind in language.call_phrase_kinds(text))


def _actions_in(tool: str) -> set[str]:
    """The actions that a tool's name mentions, in any language."""
    parts = name_words(tool[:_MAX_TEXT_LENGTH])
    return {cue for language in languages() for term in language.terms(parts) for cue in term.cues & language.actions}


def _flatten(arguments: object) -> Iterator[tuple[str, str]]:
    """Each string and number in the arguments, as text, with the name of the argument that holds it."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return  # The model sent invalid JSON, and the call has already failed for that.
    if not isinstance(arguments, Mapping):
        return
    # The loop appends to the list that it walks, so outer values come before nested ones.
    queue = [(str(name), value) for name, value in islice(arguments.items(), _MAX_VALUES)]
    for name, value in queue:
        if isinstance(value, Mapping | list | tuple):
            room = max(0, 2 * _MAX_VALUES - len(queue))
            queue.extend(islice(_members(name, value), room))
        elif value is not None and not isinstance(value, bool):
            yield name, str(value)[:_MAX_TEXT_LENGTH]


def _members(name: str, container: Mapping[Any, Any] | Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The members of a list or an object, under the name of the argument that holds it.

    A nested key keeps its own name instead. In `items=[{"sku": ..., "quantity": ...}]`, only `sku` identifies a record.
    """
    if not isinstance(container, Mapping):
        for member in container:
            yield name, member
        return
    may_hold_keys = not is_means(name)
    for inner_name, member in container.items():
        if may_hold_keys and is_key(str(inner_name)):
            yield str(inner_name), member
        else:
            yield name, member
