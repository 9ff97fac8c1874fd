"""Finds what a model said that its own calls contradict, such as "Done." after a refund that failed. No I/O.

The agent keeps such text from the user, so the run's final answer does not show it. But an evaluation judges the
model, and not the agent that covers for it. So this module reads the run's journal, which holds every reply.

In the journal, the entry after a reply tells what became of that reply: `results` if its calls were executed,
`correction` if the model was told to try again, and `end` if the run ended. On `results` and `end`, a `text` is what
the user was shown in the place of the reply's own words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from callwarden.agent._answer import declared_words, name_of_fault, prose_of
from callwarden.agent._entries import Entry
from callwarden.agent._state import RunState
from callwarden.claims._check import check_with_words
from callwarden.claims._outcomes import NO_WORDS
from callwarden.harness._errors import quoted
from callwarden.tools._effects import Write

if TYPE_CHECKING:
    from callwarden import Tool


def false_claims(
    journal: Sequence[Entry], tools: Sequence[Tool], *, answers_are_json: bool, receipts_instead: bool
) -> Iterator[str]:
    """One line for each reply with a false claim, which also says whether the user would have read it."""
    words = declared_words(tools)
    writes = {tool.name: words.get(tool.name, NO_WORDS) for tool in tools if isinstance(tool.effect, Write)}
    state = RunState()
    previous_type = None
    for entry in journal:
        state.apply(entry)
        follows_reply = previous_type == "reply"
        previous_type = entry["type"]
        if not follows_reply or not state.last_reply.full_text:
            continue

        said = state.last_reply.full_text
        # An answer may not claim a write that was never called. Text that comes with calls may be announcing one.
        uncalled = {} if entry["type"] == "results" else writes
        outcomes = [replace(outcome, _words=words.get(outcome.tool, NO_WORDS)) for outcome in state.outcomes()]
        verdict = check_with_words(prose_of(said) if answers_are_json else said, outcomes, uncalled=uncalled)

        # What the agent did counts too, since it may have a judge that sees more than `check` does. But after a
        # correction it also replaces a reply that was merely cut short, and receipts can replace any reply at all.
        was_corrected = entry.get("fault") == "claim"
        was_replaced = entry["type"] != "correction" and bool(entry.get("text"))
        agent_objected = was_corrected or (was_replaced and not state.made_false_claim and not receipts_instead)
        if verdict.clause or agent_objected:
            fate = "the agent kept it back" if was_corrected or was_replaced else "the user would read it"
            yield f"{name_of_fault(verdict)}: the model said {quoted(verdict.clause or said)}; {fate}"
