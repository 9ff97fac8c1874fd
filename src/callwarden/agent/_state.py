"""A run as a fold over its journal, and what it does next. No I/O and no clock: any driver can replay it.

`history` only grows, and only by whole turns, so it is valid to send at any moment. A reply waits outside it, as
`reply`, until its calls are answered or its text is judged. A rejected reply and its correction go to `aside`,
which the model sees until the run moves on and which the conversation never keeps.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from callwarden.agent._entries import Entry, read_results, read_stored_reply
from callwarden.claims import Outcome
from callwarden.claims._check import unsettled
from callwarden.claims._outcomes import Record
from callwarden.ledger._errors import LedgerError
from callwarden.tools._calls import Api, Result
from callwarden.wire._history import assistant_message, long_ids, turn_items, user_message
from callwarden.wire._reply import Item, Reply, Usage, is_message

StepName: TypeAlias = Literal["ask", "execute", "judge", "stop"]


@dataclass(frozen=True, kw_only=True)
class Limits:
    turns: int
    calls: int | None = None
    tokens: int | None = None


class State:
    """Apply a run's entries in order, each in time proportional to its own size."""

    def __init__(self, entries: Iterable[Entry] = (), *, after: "State | None" = None) -> None:
        """`after` is the previous run of the conversation, with no open turn. Its history is taken over."""
        self.history: list[Item] = after.history if after else []
        self.long_ids: dict[str, str | None] = after.long_ids if after else {}
        """Call ids that only the server which issued them, if it is known, will take back."""
        self.done: set[str] = after.done if after else set()
        """The tools that have succeeded in the conversation."""

        self.api: Api = "responses"
        self.prompt: list[Item] = []
        self.choice: str | dict[str, str] = "auto"
        self.allowed: frozenset[str] | None = None
        self.serial = False
        self.versions: dict[str, int] = {}

        self.turns = self.calls = 0
        self.usage = Usage()
        self.chain: tuple[str, int] | None = None
        """A reply that the server keeps, and how many items of the history it stands for."""
        self.last = Reply(api=self.api, items=[])
        self.reply: Reply | None = None
        self.limit: int | None = None
        self.waiting: list[Result] | None = None
        """The results of an open turn, in which a call awaits approval."""
        self.instead: str | None = None
        """What the user is shown in the place of the last reply's text."""
        self.aside: list[Item] = []
        self.faults: set[str] = set()
        """What the model has been corrected for. It gets one correction of each kind."""
        self.end: Entry | None = None
        # An earlier write that is still pending or unknown is what the user is likely to ask about next.
        self.fell_through: set[str | None] = after.fell_through if after else set()
        """Operations that the user last heard of as pending or unknown, and that have failed since."""
        earlier = after.unsettled() if after else []
        self._results = [r for r in earlier if r.status != "failed" or r.operation_id in self.fell_through]
        self._inherited = len(self._results)
        self._outcomes: list[Outcome] = []
        self._troubled = bool(self._results)
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        if (fold := _FOLDS.get(entry["type"])) is None:
            raise LedgerError("This run was stored by a newer callwarden; upgrade to read it.")
        if "usage" in entry:
            self.usage += Usage(**entry["usage"])
        fold(self, entry)

    def _start(self, entry: Entry) -> None:
        self.api, self.prompt = entry["api"], entry["prompt"]
        self.choice, self.serial = entry.get("choice", "auto"), entry.get("serial", False)
        self.allowed = frozenset(entry["allowed"]) if "allowed" in entry else None
        self.history += self.prompt
        self.long_ids |= dict.fromkeys(long_ids(self.api, self.prompt))

    def _reply(self, entry: Entry) -> None:
        self.reply = self.last = read_stored_reply(entry, self.api)
        self.turns += 1
        self.calls += len(self.reply.calls)
        self.versions = entry.get("versions", self.versions)
        self.limit, self.instead = entry.get("limit"), None
        if "server" in entry:
            self.long_ids |= dict.fromkeys(long_ids(self.api, self.reply.items), entry["server"])

    def _results_of_turn(self, entry: Entry) -> None:
        results = read_results(entry, self.last.calls)
        self.instead = entry.get("text", self.instead)
        if any(result.status == "awaiting_approval" for result in results):
            self.waiting = results
        else:
            self.close_turn(results)

    def close_turn(self, results: list[Result]) -> None:
        """Move the open turn into the history, with these results as its last word."""
        self.history += turn_items(self.last, results, text=self.instead)
        # The server's copy stands for our history only while neither holds something that the other lacks.
        same = self.instead is None and not self.aside
        self.chain = (self.last.id, len(self.history) - len(results)) if same and self.last.id else None
        self._results += results
        self._troubled |= any(result.status != "succeeded" for result in results)
        self.done.update(result.tool for result in results if result.status == "succeeded")
        if self.must_call and any(result.code not in ("UNKNOWN_TOOL", "TOOL_NOT_ALLOWED") for result in results):
            self.choice = "auto"  # or the model could never answer
        self.reply = self.waiting = None
        self.aside = []

    def _correction(self, entry: Entry) -> None:
        self.aside += [*turn_items(self.last), user_message(entry["text"])]
        self.faults.add(entry["fault"])
        self.reply = None

    def _end(self, entry: Entry) -> None:
        if "text" in entry:
            self.instead = entry["text"]
            self.history += [assistant_message(entry["text"])] if entry["text"] else []
        elif self.reply:
            self.history += turn_items(self.reply)
        self.reply, self.aside, self.end = None, [], entry

    @property
    def must_call(self) -> bool:
        return self.choice not in ("auto", "none")

    @property
    def text(self) -> str:
        return self.last.text if self.instead is None else self.instead

    @property
    def revision(self) -> Literal["corrected", "replaced"] | None:
        if self.instead:
            return "replaced"
        return "corrected" if "claim" in self.faults else None

    @property
    def results(self) -> list[Result]:
        return self._results[self._inherited :] + (self.waiting or [])

    def outcomes(self, latest: list[Result] | None = None) -> list[Outcome]:
        """The results as the answer check reads them. `latest` are those of the open turn."""
        latest = latest or self.waiting or []
        self._outcomes += map(_outcome, self._results[len(self._outcomes) :])
        return _with_doubts_lifted(self._results + latest, self._outcomes + [_outcome(result) for result in latest])

    def unsettled(self, latest: list[Result] | None = None) -> list[Result]:
        """What no text may claim as done: the run's own results, and those that it inherits still open."""
        latest = latest or self.waiting or []
        if not self._troubled and all(result.status == "succeeded" for result in latest):
            return []
        outcomes = self.outcomes(latest)
        left = set(map(id, unsettled(outcomes)))
        return [result for result, seen in zip(self._results + latest, outcomes, strict=True) if id(seen) in left]

    def sendable(self) -> list[Item]:
        """The history, and the open turn if its calls have results."""
        return self.history + (turn_items(self.last, self.waiting, text=self.instead) if self.waiting else [])


_FOLDS = {
    "start": State._start,
    "reply": State._reply,
    "results": State._results_of_turn,
    "correction": State._correction,
    "end": State._end,
}


def _outcome(result: Result) -> Outcome:
    arguments: Any
    try:
        arguments = json.loads(result._sent) if isinstance(result._sent, str) else result._sent
    except (ValueError, RecursionError):
        arguments = None
    return Outcome(
        tool=result.tool,
        arguments=arguments if isinstance(arguments, dict) else {},
        write=result._write,
        status=result.status,
        detail=result.output,
        _about=result._about,
    )


def _with_doubts_lifted(results: list[Result], outcomes: list[Outcome]) -> list[Outcome]:
    """An unknown write reads as what a later result has said of the same operation."""
    last = {result.operation_id: result for result in results if result.operation_id}
    for index, result in enumerate(results):
        if result.status == "unknown" and (later := last.get(result.operation_id or "", result)) is not result:
            status = "succeeded" if Record(_outcome(later)).was_done else later.status
            outcomes[index] = replace(outcomes[index], status=status, detail=later.output)
    return outcomes


def next_step(state: State, limits: Limits, *, late: bool = False) -> StepName | None:
    """The step that makes the next entry, or None once the run has ended. `late` says that its time is up.

    After an `execute` that leaves `state.waiting` set, pause: the same step is next, once someone has decided.
    """
    if state.end:
        return None
    if (reply := state.reply) is None:
        return "stop" if exhausted(state, limits, late=late) else "ask"
    only_commentary = reply.whole and reply.said and not reply.text and is_message(reply.items[-1])
    return "execute" if (reply.calls or only_commentary) and "claim" not in state.faults else "judge"


def exhausted(state: State, limits: Limits, *, late: bool = False) -> str | None:
    """Why the model may not be asked again, if it may not."""
    if not state.last.whole:
        return state.last.ending
    if limits.calls is not None and state.calls > limits.calls:
        return "max_calls"
    if state.turns >= limits.turns:
        return "max_turns"
    if limits.tokens is not None and state.usage.total_tokens >= limits.tokens:
        return "max_total_tokens"
    return "max_seconds" if late else None
