"""What each call did, and which failures a later success made good."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from callwarden.claims._language import languages
from callwarden.claims._words import is_id, name_words, words

_MAX_VALUES = 200  # Arguments and details can be huge, and what names a record comes early.
_MAX_TEXT = 300
_JSON_KEY = re.compile(r'"\w+":')
_EARLIER_TOOL = re.compile(r"Not run: (\S{1,200}) \{")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one call did."""

    tool: str
    arguments: str | Mapping[str, Any] = field(default_factory=dict)
    """JSON text or a mapping."""
    write: bool
    status: str
    """`succeeded`, `failed`, `unknown` or `awaiting_approval`."""
    detail: str = ""
    """What the model was told, such as the result's `output`."""
    _about: tuple[str | None, str | None] = field(default=(None, None), repr=False, compare=False)
    """Digests of its declared resource and key, where the runtime knows them."""


class EarlierCall(NamedTuple):
    """The earlier call that a refusal tells of."""

    tool: str
    status: Literal["succeeded", "unknown"]


def earlier_call(outcome: Outcome) -> EarlierCall | None:
    """If the runtime refused this call because of an earlier one, that call's tool and how it ended.

    This is the only place that depends on the wording of the runtime's refusals.
    """
    if outcome.status != "failed":
        return None
    code, message = _error(str(outcome.detail))
    named = _EARLIER_TOOL.match(message)
    tool = named[1] if named else outcome.tool
    if code == "HELD" or (code == "CONFLICT" and "may or may not have" in message):
        return EarlierCall(tool, "unknown")
    # A handler may use the code CONFLICT too, but only the runtime's message starts with these words.
    if code == "CONFLICT" and message.startswith("Not run: ") and "has already been done" in message:
        return EarlierCall(tool, "succeeded")
    return None


class Record:
    """What a call is about, as far as its arguments tell."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.values: dict[str, list[str]] = {}
        for name, value in islice(_leaves(outcome.arguments), _MAX_VALUES):
            self.values.setdefault(name, []).append(value)
        self._plain = {name: {"".join(words(value)) for value in values} for name, values in self.values.items()}
        self.code, self._message = _error(str(outcome.detail)) if outcome.status == "failed" else ("", "")
        self.detail = words(_JSON_KEY.sub("", f"{self.code} {self._message}"[:_MAX_TEXT]))
        self.keys = [name for name in self.values if has_role(name, "key") and not has_role(name, "means")]

    def reports(self, role: str) -> bool:
        """Whether the detail has a phrase of this role."""
        return role in self._reported

    @cached_property
    def _reported(self) -> frozenset[str]:
        return _roles(self.detail)

    @property
    def has_no_tool(self) -> bool:
        return self.code == "UNKNOWN_TOOL"

    @property
    def was_done(self) -> bool:
        """Whether it was refused because an earlier call has done it."""
        earlier = earlier_call(self.outcome)
        return earlier is not None and earlier.status == "succeeded"

    @property
    def held_by(self) -> str | None:
        """The tool of the earlier call whose unknown outcome kept this one from running."""
        earlier = earlier_call(self.outcome)
        return earlier.tool if earlier and earlier.status == "unknown" else None

    def is_same(self, later: "Record") -> bool:
        """Whether `later` is about the same record, be it with corrected arguments."""
        declared = zip(self.outcome._about, later.outcome._about, strict=True)
        if any(mine and theirs and mine != theirs for mine, theirs in declared) and not self._was_mistaken:
            return False
        if keys := [name for name in self.keys if name in later._plain]:
            return all(self._same_key(name, later) for name in keys)
        texts = [name for name, plain in self._plain.items() if name in later._plain and not is_id(min(plain))]
        equal = sum(self._plain[name] == later._plain[name] for name in texts)
        return not texts or 2 * equal > len(texts) or self.reports("malformed")

    @property
    def _was_mistaken(self) -> bool:
        return self.reports("malformed") or self.reports("missing")

    def _same_key(self, name: str, later: "Record") -> bool:
        mine, theirs = self._plain[name], later._plain[name]
        if not self._was_mistaken:
            return mine <= theirs
        if mine & theirs:
            return True
        # A refused id that comes back in another form was corrected; one of the same form is another record.
        old, new = min(mine), min(theirs)
        if is_id(old) and is_id(new) and not self.reports("malformed"):
            return re.sub(r"\D", "", old) == re.sub(r"\D", "", new)
        return form(old) != form(new)

    def shares_values(self, other: "Record", *, at_least: int) -> bool:
        mine = set().union(*self._plain.values())
        return len(mine) >= at_least and mine <= set().union(*other._plain.values())

    def is_made_good_by(self, later: "Record") -> bool:
        if self.outcome.tool == later.outcome.tool:
            return self.is_same(later)
        if not self.has_no_tool:
            return False
        # Looking an order up does not make good a misnamed refund of it.
        mine, theirs = (_actions(record.outcome.tool) for record in (self, later))
        return (bool(mine & theirs) or not mine - {"read"}) and self.is_same(later)


def form(value: str) -> str:
    """The shape of an id: `ord1042` and `ord7` are both `a9`."""
    return re.sub(r"\d+", "9", re.sub(r"\D+", "a", value))


def has_role(name: str, role: str) -> bool:
    return role in _name_roles(name[:_MAX_TEXT])


@lru_cache(maxsize=1024)
def _name_roles(name: str) -> frozenset[str]:
    return _roles(name_words(name))


def _roles(text: list[str]) -> frozenset[str]:
    return frozenset(role for one in languages() for role in one.call_roles(text))


def _error(detail: str) -> tuple[str, str]:
    """The code and message of a result's envelope. Any other text is all message."""
    try:
        error = json.loads(detail)["error"]
        return str(error["code"]), str(error["message"])
    except (ValueError, RecursionError, LookupError, TypeError):
        return "", detail


def _actions(tool: str) -> set[str]:
    parts = name_words(tool[:_MAX_TEXT])
    return {cue for one in languages() for term in one.terms(parts) for cue in term.cues & one.actions}


def _leaves(arguments: object) -> Iterator[tuple[str, str]]:
    """Each plain value, as text, under the name of the argument that holds it."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return  # The model's fault, and the call has failed for it.
    if not isinstance(arguments, Mapping):
        return
    queue = [(str(name), value) for name, value in islice(arguments.items(), _MAX_VALUES)]
    for name, value in queue:
        if isinstance(value, Mapping | list | tuple):
            queue.extend(islice(_members(name, value), max(0, 2 * _MAX_VALUES - len(queue))))
        elif value is not None and not isinstance(value, bool):
            yield name, str(value)[:_MAX_TEXT]


def _members(name: str, value: Mapping[Any, Any] | Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """An inner id goes by its own name, which keeps it apart from the amount beside it."""
    if not isinstance(value, Mapping):
        return ((name, item) for item in value)
    apart = not has_role(name, "means")
    return ((str(key) if apart and has_role(str(key), "key") else name, item) for key, item in value.items())
