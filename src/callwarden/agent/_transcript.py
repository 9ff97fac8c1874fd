"""A conversation's history, divided into the parts that a request can leave out, and the record of what it leaves out.

A part is a prompt, or one whole turn: a reply with the results of its calls. A server refuses a call without its
result or its reasoning, so a part is never split.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from callwarden.agent._write_notes import Detail, WriteNote
from callwarden.tools._calls import Result
from callwarden.wire._json import without_nulls
from callwarden.wire._translation import translate
from callwarden.wire._translator import Translator
from callwarden.wire._types import Item

Omission: TypeAlias = Literal["old_turns", "refused_prompt", "refused_turn", "attachments", "reasoning"]


class Position(NamedTuple):
    """Names a part. It counts within one run, because an earlier run may be resumed, and grow."""

    run_id: str
    number: int
    """The run's prompt is number 0."""


class Part(NamedTuple):
    position: Position
    items: list[Item]
    results: list[Result]
    translator: Translator
    """The API whose format the items have. A conversation can move from one API to another, and back."""
    context: str | None = None
    """A digest of the request that its reply answered, if the reply's reasoning is valid only after that."""

    def items_for(self, translator: Translator) -> list[Item]:
        """Its items in the format of this API."""
        return translate(self.items, self.translator, translator, seed=tuple(self.position))

    @property
    def is_prompt(self) -> bool:
        return self.position.number == 0


@dataclass(frozen=True, kw_only=True)
class Window:
    """What requests hold of the history. By default, all of it.

    It is stored, rather than worked out for each request, so that every request of a conversation starts as the one
    before it did, in any process. Prompt caches depend on that.
    """

    start: Position | None = None
    """The parts before this one are left out, except for the prompt of its own run."""
    summary: str | None = None
    """What the application's `summarize` made of those parts."""
    detail: Detail = "full"
    """How much the model is told of the writes in those parts."""
    refused: frozenset[Position] = frozenset()
    """Parts that the server refuses. A short notice is sent in the place of each."""
    text_only: frozenset[Position] = frozenset()
    """Prompts that are sent without their images and files."""
    reasoning_from: Position | None = None
    """The parts before this one are sent without their reasoning."""

    def to_json(self) -> dict[str, Any]:
        lists = {"refused": sorted(self.refused) or None, "text_only": sorted(self.text_only) or None}
        return without_nulls(vars(self) | lists)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Window":
        return cls(
            start=Position(*stored["start"]) if "start" in stored else None,
            summary=stored.get("summary"),
            detail=stored["detail"],
            refused=frozenset(map(Position._make, stored.get("refused", ()))),
            text_only=frozenset(map(Position._make, stored.get("text_only", ()))),
            reasoning_from=Position(*stored["reasoning_from"]) if "reasoning_from" in stored else None,
        )


@dataclass
class Transcript:
    """The parts of a conversation, in order. An *index* is a part's place in `parts`."""

    parts: list[Part] = field(default_factory=list)
    """Without those of the runs that a checkpoint covers, which are all left out of requests."""
    covered_writes: list[WriteNote] = field(default_factory=list)
    """The writes of those runs."""
    window: Window = field(default_factory=Window)
    refused_prompts: set[Position] = field(default_factory=set)
    """Prompts that the server refused in their own run, and parts that a filter blocked. Later runs omit them."""
    accepted: int = 0
    """How many parts there were when a server last answered a request."""
    _runs: dict[str, range] = field(default_factory=dict)
    """The indexes of each run's parts."""

    def add_prompt(self, run_id: str, items: list[Item], translator: Translator) -> None:
        self._runs[run_id] = range(len(self.parts), len(self.parts) + 1)
        self.parts.append(Part(Position(run_id, 0), items, [], translator))

    def add_turn(self, items: list[Item], results: list[Result], translator: Translator, context: str | None) -> None:
        position = self.position_of(len(self.parts))
        self.parts.append(Part(position, items, results, translator, context))
        self._runs[position.run_id] = range(self._runs[position.run_id].start, len(self.parts))

    def items_for(self, translator: Translator) -> list[Item]:
        """The items of all the parts, in the format of this API."""
        return [item for part in self.parts for item in part.items_for(translator)]

    def position_of(self, index: int) -> Position:
        """The position of a part. The index after the last names the turn that comes next."""
        if index < len(self.parts):
            return self.parts[index].position
        run_id, number = self.parts[-1].position
        return Position(run_id, number + 1)

    def index_of(self, position: Position | None) -> int:
        """The index of a part. It is 0 for None, and for a run that is not loaded, since that is older than all."""
        if position is None or position.run_id not in self._runs:
            return 0
        run = self._runs[position.run_id]
        return min(run.start + position.number, run.stop)

    def prompt_of(self, index: int) -> int:
        """The index of the prompt of this part's run."""
        return index - self.position_of(index).number

    @property
    def current_prompt(self) -> int:
        """The index of the last run's prompt."""
        return self.prompt_of(len(self.parts))

    def kept(self, window: Window) -> list[int]:
        """The indexes of the parts that are sent."""
        start = self.index_of(window.start)
        prompt = self.prompt_of(start)
        return [prompt] * (prompt < start) + list(range(start, len(self.parts)))

    def is_refused(self, index: int, window: Window) -> bool:
        """Whether a notice is sent in the place of this part. The current prompt is always sent itself."""
        position = self.parts[index].position
        return (position in window.refused or position in self.refused_prompts) and index != self.current_prompt

    def writes_of(self, index: int, window: Window) -> list[WriteNote]:
        # It may be the text of a result that the server refuses, so no result of such a turn is quoted.
        quote_result = not self.is_refused(index, window)
        return [WriteNote.of(each, quote_result=quote_result) for each in self.parts[index].results if each._write]

    def writes_before(self, end: int, window: Window) -> list[WriteNote]:
        """All the writes of the conversation that come before this index."""
        return self.covered_writes + [note for index in range(end) for note in self.writes_of(index, window)]

    def omissions(self) -> list[Omission]:
        """The kinds of thing that requests now lack, as `Run.left_out` gives them."""
        window = self.window
        if not self.refused_prompts and window == Window():
            return []
        kept = self.kept(window)
        refused = [self.parts[index] for index in kept if self.is_refused(index, window)]
        own_prompt_was_refused = self.parts[self.current_prompt].position in self.refused_prompts
        found: dict[Omission, bool] = {
            "old_turns": window.start is not None,
            "refused_prompt": own_prompt_was_refused or any(part.is_prompt for part in refused),
            "refused_turn": any(not part.is_prompt for part in refused),
            "attachments": any(self.parts[index].position in window.text_only for index in kept),
            "reasoning": self.index_of(window.reasoning_from) > self.index_of(window.start),
        }
        return [omission for omission, is_found in found.items() if is_found]
