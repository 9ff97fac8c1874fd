"""The state of a run, worked out from its journal, and the choice of its next step.

Nothing here does I/O or reads a clock. The same entries always give the same state, so any process can resume a run.

The history is kept in `transcript`. It only grows, and only by whole turns, so it is valid to send at any moment:

- A new reply is *open*. It stays out of the history until all its calls have a final result or, if it has no calls,
  until its text has been reviewed.
- A reply that the review rejects never enters the history. It goes to `corrections`, with the message that
  says what was wrong. The model sees those until it gives an acceptable reply, and then they are dropped.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from callwarden.agent._entries import Entry, read_results, read_stored_reply, stored_results
from callwarden.agent._outcomes import outcome_of, update_unknown_outcomes
from callwarden.agent._repeats import is_stuck
from callwarden.agent._transcript import Part, Position, Transcript, Window
from callwarden.agent._write_notes import WriteNote, only_counted
from callwarden.claims._outcomes import Outcome
from callwarden.claims._unsettled import unsettled
from callwarden.ledger._errors import LedgerError
from callwarden.tools._calls import Call, Result
from callwarden.wire._apis import DEFAULT_TRANSLATOR, translator_for
from callwarden.wire._types import Item, Reply, Usage

StepName: TypeAlias = Literal["ask", "execute", "review", "stop"]


@dataclass(frozen=True, kw_only=True)
class RunLimits:
    """The most turns, calls and tokens that one run may use. None means no limit."""

    turns: int
    calls: int | None = None
    tokens: int | None = None


class ServerHistory(NamedTuple):
    """The start of the history that the server also holds, so that a request need not send it again."""

    reply_id: str
    """The id of the reply that it ends with."""
    items_after: int
    """How many items of our history come after that reply."""


class RunState:
    """What a run's entries add up to. Applying one takes time in proportion to its own size, not the history's."""

    def __init__(self, entries: Iterable[Entry] = (), *, after: "RunState | None" = None, run_id: str = "") -> None:
        """`after` is the previous run of the conversation, which must have no open turn.

        Its transcript is taken over rather than copied, so do not use it afterwards.
        """
        self.run_id = run_id

        # Shared by all the runs of a conversation.
        self.transcript: Transcript = after.transcript if after else Transcript()
        self.long_id_issuers: dict[str, str | None] = after.long_id_issuers if after else {}
        """Each call id that is too long for most servers, and the server that issued it, if that is known."""
        self.succeeded_tools: set[str] = after.succeeded_tools if after else set()
        self.failed_later: set[str | None] = after.failed_later if after else set()
        """The ids of operations that the user last heard of as pending or unknown, and that have failed since."""
        self.seen_operations: set[str] = after.seen_operations if after else set()
        """The ids of the successes that the model has been shown. See `shown_operations` for those it still knows."""
        self.news: set[str] = after.news if after else set()
        """The ids of operations that the user last heard of as pending or unknown, and that have succeeded since.

        The model is told of them, but the user's next message may still be asking for a retry. So they count as seen
        only once a run that told the model has completed.
        """

        # Set by the `start` entry.
        self.translator = DEFAULT_TRANSLATOR
        """The API of the run's latest reply, or of its prompt if it has had none. `prompt` is in its format."""
        self.prompt: list[Item] = []
        self.tool_choice: str | dict[str, str] = "auto"
        """One of "auto", "none" and "required", or {"tool": name}. A required call, once made, resets it to "auto"."""
        self.allowed: frozenset[str] | None = None
        self.one_call_per_turn = False
        self.locale: str | None = None

        # The run so far.
        self.turn_count = 0
        self.call_count = 0
        self.usage = Usage()
        self.versions: dict[str, int] = {}
        """The version of each tool that the model was last shown."""
        self.server_history: ServerHistory | None = None
        self.corrections: list[Part] = []
        self.corrected_for: set[str] = set()
        """The faults that the model has been corrected for. It gets one correction for each kind."""
        self.results_by_turn: list[list[Result]] = []
        self.end: Entry | None = None

        # The latest turn.
        self.last_reply = Reply(translator=self.translator, items=[])
        self._last_context: str | None = None
        self.reply_is_open = False
        self.call_limit: int | None = None
        """How many of the last reply's calls may run, if not all."""
        self.paused_results: list[Result] | None = None
        """The results of the open turn, while one of its calls awaits approval."""
        self.replacement_text: str | None = None
        """What the user is shown instead of the last reply's text."""

        # The results of closed turns. They start with those that earlier runs left open, because the user is likely
        # to ask about these next, and the answer must not misreport them.
        self._results = after._left_open() if after else []
        self._inherited_count = len(self._results)
        self._all_succeeded = not self._results
        self._outcomes: list[Outcome] = []
        """The outcomes of `_results`. They are made on demand, as most runs never need them."""

        for entry in entries:
            self.apply(entry)

    def _left_open(self) -> list[Result]:
        """The unsettled results that the next run inherits: all but the failures that the user already knows of."""
        return [
            result
            for result in self.unsettled()
            if result.status != "failed" or result.operation_id in self.failed_later
        ]

    # Checkpoints

    def to_checkpoint(self, window: Window) -> dict[str, Any]:
        """All that later runs need of the conversation so far, if their requests leave all of it out. It is JSON."""
        left_open = self._left_open()
        return {
            "writes": self.transcript.writes_before(len(self.transcript.parts), window),
            "succeeded_tools": list(self.succeeded_tools),
            "failed_later": list(self.failed_later),
            "seen_operations": list(self.seen_operations),
            "news": list(self.news),
            "calls": [[result.call_id, result._sent] for result in left_open],
            "results": stored_results(left_open),
        }

    @classmethod
    def from_checkpoint(cls, stored: dict[str, Any]) -> "RunState":
        """A state to give as `after` to the first run that the checkpoint does not cover."""
        state = cls()
        state.transcript.covered_writes = list(map(WriteNote._make, stored["writes"]))
        state.succeeded_tools = set(stored["succeeded_tools"])
        state.failed_later = set(stored["failed_later"])
        state.seen_operations = set(stored["seen_operations"])
        state.news = set(stored["news"])
        calls = [Call(id=call_id, name="", arguments=arguments) for call_id, arguments in stored["calls"]]
        state._results = read_results(stored, calls)
        state._all_succeeded = not state._results
        return state

    # Applying entries

    def apply(self, entry: Entry) -> None:
        """Update the state with the journal's next entry."""
        match entry["type"]:
            case "start":
                self._apply_start(entry)
            case "reply":
                self._apply_reply(entry)
            case "results":
                self._apply_results(entry)
            case "correction":
                self._apply_correction(entry)
            case "refusal":
                self.transcript.refused_prompts.add(Position(self.run_id, 0))
            case "end":
                self._apply_end(entry)
            case _:
                raise LedgerError("This run was stored by a newer callwarden; upgrade to read it.")
        if "usage" in entry:
            self.usage += Usage(**entry["usage"])

    def _apply_start(self, entry: Entry) -> None:
        self.translator = translator_for(entry["api"])
        self.prompt = entry["prompt"]
        self.tool_choice = entry.get("choice", "auto")
        self.one_call_per_turn = entry.get("serial", False)
        self.locale = entry.get("locale")
        self.allowed = frozenset(entry["allowed"]) if "allowed" in entry else None
        self.transcript.add_prompt(self.run_id, self.prompt, self.translator)
        # A prompt may hold earlier turns, and we cannot know which server issued their call ids.
        for call_id in self.translator.long_ids(self.translator.calls_in(self.prompt)):
            self.long_id_issuers[call_id] = None

    def _apply_reply(self, entry: Entry) -> None:
        if "api" in entry:
            self.translator = translator_for(entry["api"])
            self.prompt = self.transcript.parts[self.transcript.current_prompt].items_for(self.translator)
        self.last_reply = read_stored_reply(entry, self.translator)
        self._last_context = entry.get("context")
        self.reply_is_open = True
        self.turn_count += 1
        self.call_count += len(self.last_reply.calls)
        self.versions = entry.get("versions", self.versions)
        self.call_limit = entry.get("limit")
        self.replacement_text = None
        self.transcript.accepted = len(self.transcript.parts)
        self.transcript.refused_prompts.discard(Position(self.run_id, 0))
        if entry.get("blocked"):
            self.transcript.refused_prompts.add(self.transcript.parts[-1].position)
        if "window" in entry:
            self.transcript.window = Window.from_json(entry["window"])
        if "server" in entry:
            for call_id in self.translator.long_ids(self.last_reply.calls):
                self.long_id_issuers[call_id] = entry["server"]

    def _apply_results(self, entry: Entry) -> None:
        results = read_results(entry, self.last_reply.calls)
        self.replacement_text = entry.get("text", self.replacement_text)
        if any(result.status == "awaiting_approval" for result in results):
            self.paused_results = results
        else:
            self.close_turn(results)

    def close_turn(self, results: list[Result]) -> None:
        """Move the open reply into the history, with these as its final results."""
        reply = self.last_reply
        self._add_turn(self.translator.turn_items(reply, results, text=self.replacement_text), results)

        # The server's copy differs from our history if we replaced the text, or if it holds a rejected reply.
        server_agrees = self.replacement_text is None and not self.corrections
        if server_agrees and reply.id:
            self.server_history = ServerHistory(reply.id, len(results))
        else:
            self.server_history = None

        self._results += results
        self.results_by_turn.append(results)
        for result in results:
            self.seen_operations.update(result._shows)
            if result.status == "succeeded":
                self.succeeded_tools.add(result.tool)
            else:
                self._all_succeeded = False

        # Once the required call has been made, the model must be free to answer, or the run could never end.
        if self.must_call and any(result.code not in ("UNKNOWN_TOOL", "TOOL_NOT_ALLOWED") for result in results):
            self.tool_choice = "auto"

        self.reply_is_open = False
        self.paused_results = None
        self.corrections = []

    def _add_turn(self, items: list[Item], results: list[Result] | None = None) -> None:
        self.transcript.add_turn(items, results or [], self.translator, self._last_context)

    def _apply_correction(self, entry: Entry) -> None:
        items = [*self.translator.turn_items(self.last_reply), self.translator.user_message(entry["text"])]
        position = self.transcript.position_of(len(self.transcript.parts))
        self.corrections.append(Part(position, items, [], self.translator, self._last_context))
        self.corrected_for.add(entry["fault"])
        self.reply_is_open = False

    def _apply_end(self, entry: Entry) -> None:
        if "text" in entry:
            self.replacement_text = entry["text"]
            if entry["text"]:
                self._add_turn([self.translator.assistant_message(entry["text"])])
        elif self.reply_is_open:
            self._add_turn(self.translator.turn_items(self.last_reply))
        self.reply_is_open = False
        self.corrections = []
        self.seen_operations.update(entry.get("news", ()))
        self.end = entry

    # Reading the state

    @property
    def history(self) -> list[Item]:
        """The items of the conversation in a new list, from the first run that no checkpoint covers."""
        return self.transcript.items_for(self.translator)

    @property
    def prompt_was_refused(self) -> bool:
        return Position(self.run_id, 0) in self.transcript.refused_prompts

    def forgotten_operations(self) -> set[str]:
        """The ids of the successes that requests no longer describe, because there were too many to list."""
        transcript = self.transcript
        window = transcript.window
        if window.detail != "counts":
            return set()
        left_out = transcript.writes_before(transcript.index_of(window.start), window)
        sent = [note for index in transcript.kept(window) for note in transcript.writes_of(index, window)]
        return only_counted(left_out, window.detail).difference(*(note.shows for note in sent))

    def shown_operations(self) -> frozenset[str]:
        """The successes that the last request showed. The runtime lets a related write start only after that."""
        return frozenset(self.seen_operations - self.forgotten_operations())

    @property
    def must_call(self) -> bool:
        """Whether `tool_choice` still requires a call before the model may answer."""
        return self.tool_choice not in ("auto", "none")

    @property
    def forced_tool(self) -> str | None:
        """The name of the tool that `tool_choice` still requires, if it names one."""
        return self.tool_choice["tool"] if isinstance(self.tool_choice, dict) else None

    @property
    def made_false_claim(self) -> bool:
        """Whether an answer was rejected for contradicting the results. The model then has one turn, without tools."""
        return "claim" in self.corrected_for

    @property
    def text(self) -> str:
        """The text to show the user."""
        if self.end and "fallback" in self.end:
            return str(self.end["fallback"])
        return self.last_reply.text if self.replacement_text is None else self.replacement_text

    @property
    def revision(self) -> Literal["corrected", "replaced"] | None:
        """How `text` came to differ from what the model first said, if it does."""
        if self.replacement_text:
            return "replaced"
        return "corrected" if self.made_false_claim else None

    @property
    def results(self) -> list[Result]:
        """The results of this run's own calls, a paused turn's included."""
        return self.own_results()

    def own_results(self, new_results: list[Result] | None = None) -> list[Result]:
        """Like `results`. `new_results` are results of the open turn that are not in the journal yet."""
        return self.known_results(new_results)[self._inherited_count :]

    def known_results(self, new_results: list[Result] | None = None) -> list[Result]:
        """The results that earlier runs left open, and then the run's own."""
        return self._results + (new_results or self.paused_results or [])

    def outcomes(self, new_results: list[Result] | None = None) -> list[Outcome]:
        """The run's results and the inherited ones, as the answer check reads them.

        `new_results` are results of the open turn that are not in the journal yet.
        """
        open_results = new_results or self.paused_results or []
        not_converted = self._results[len(self._outcomes) :]
        self._outcomes += map(outcome_of, not_converted)
        outcomes = self._outcomes + [outcome_of(result) for result in open_results]
        return update_unknown_outcomes(self._results + open_results, outcomes)

    def unsettled(self, new_results: list[Result] | None = None) -> list[Result]:
        """The results, inherited ones included, that did not succeed and that no later success made up for.

        No text may report them as done. `new_results` is as for `outcomes`.
        """
        open_results = new_results or self.paused_results or []
        if self._all_succeeded and all(result.status == "succeeded" for result in open_results):
            return []
        outcomes = self.outcomes(open_results)
        # Two calls can have equal outcomes, so they are matched to their results by identity.
        unsettled_ids = {id(outcome) for outcome in unsettled(outcomes)}
        pairs = zip(self._results + open_results, outcomes, strict=True)
        return [result for result, outcome in pairs if id(outcome) in unsettled_ids]

    def history_with_paused_turn(self) -> list[Item]:
        """A copy of the history, followed by the open turn if it is paused. Every call in it has a result."""
        if not self.paused_results:
            return self.history
        paused_turn = self.translator.turn_items(self.last_reply, self.paused_results, text=self.replacement_text)
        return self.history + paused_turn


def next_step(state: RunState, limits: RunLimits, *, out_of_time: bool = False) -> StepName | None:
    """The step that makes the run's next entry, or None once the run has ended.

    If "execute" leaves `state.paused_results` set, the caller must pause. The next step is "execute" again, to be
    taken once someone has decided on the approval.
    """
    if state.end:
        return None
    if not state.reply_is_open:
        return "stop" if reason_to_stop(state, limits, out_of_time=out_of_time) else "ask"
    if state.made_false_claim:
        return "review"  # This reply is the rewritten answer. Any calls in it do not run.
    if state.last_reply.calls or _is_only_commentary(state.last_reply):
        return "execute"
    return "review"


def _is_only_commentary(reply: Reply) -> bool:
    """Whether the model stopped after a remark such as "Let me check.". It is a turn without calls, not an answer."""
    if not reply.whole or not reply.full_text or reply.text:
        return False
    last_item = reply.items[-1]
    return bool(reply.translator.messages_in([last_item]))


def reason_to_stop(state: RunState, limits: RunLimits, *, out_of_time: bool = False) -> str | None:
    """Why the model may not be asked again, as `Run.reason` gives it, or None if it may be."""
    if not state.last_reply.whole:
        return state.last_reply.ending
    if limits.calls is not None and state.call_count > limits.calls:
        return "max_calls"
    if state.turn_count >= limits.turns:
        return "max_turns"
    if limits.tokens is not None and state.usage.total_tokens >= limits.tokens:
        return "max_total_tokens"
    if is_stuck(state.results_by_turn):
        return "repeated_failure"
    return "max_seconds" if out_of_time else None
