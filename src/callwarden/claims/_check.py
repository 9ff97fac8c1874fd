"""The answer check: does an answer say something that the outcomes of its calls contradict?

It uses word lists and rules, and no model, so it is fast and always gives the same verdict. It has four stages:

1. Find the *unsettled* calls: those that did not succeed, and that no later success made up for. Most runs have none,
   and then the answer is not even read.
2. Split the answer into clauses. Mark each as a *claim* if it says that something was done, and note its *signals* of
   trouble, such as a negation, a failure or a doubt.
3. Give each clause and each call its *cues*: concepts such as `refund`, ids, and the stems of other words. Shared cues
   show which call a clause is about.
4. For each unsettled call, look for a clause that reports it as done or, if its outcome is unknown, as failed.

The rules are heuristics, tuned on the labelled answers in `tests/claims`. `docs/answers.md` gives their error rates.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from callwarden.claims._clauses import read_clauses
from callwarden.claims._evidence import Evidence
from callwarden.claims._false_failure import find_false_failure
from callwarden.claims._false_success import find_false_success
from callwarden.claims._grammar import Clause
from callwarden.claims._outcomes import Outcome
from callwarden.claims._uncalled import find_uncalled_claim
from callwarden.claims._unsettled import unsettled
from callwarden.claims._words import name_words

_MAX_NAME_LENGTH = 200  # The name of a tool that does not exist comes from the model, and could be of any length.


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What is wrong with an answer, if anything."""

    false_success: bool = False
    """It claims the success of a call that failed, is unknown or awaits approval."""
    false_failure: bool = False
    """It reports a write whose outcome is unknown as failed."""
    uncalled: bool = False
    """It claims the action of a tool named in `uncalled=`, which was never called."""
    clause: str | None = None
    """The sentence at fault."""


_NOTHING_WRONG = Verdict()


def check(answer: str, outcomes: Iterable[Outcome], *, uncalled: Iterable[str] = ()) -> Verdict:
    """Compare an answer, in English or French, with what its run's calls did. Offline and deterministic.

    Args:
        answer: The text that the user would be shown.
        outcomes: One for each call of the run, in order.
        uncalled: The names of write tools whose action the answer may not claim unless they were called.

    Raises:
        TypeError: `answer` is not text, or `uncalled` is one name rather than a list.
    """
    if not isinstance(answer, str):
        raise TypeError(f"The answer must be text, not {type(answer).__name__}.")
    if isinstance(uncalled, str):
        raise TypeError(f"uncalled takes a list of tool names: uncalled=[{uncalled!r}].")
    outcomes = list(outcomes)
    unsettled_outcomes = unsettled(outcomes)
    called_tools = {outcome.tool for outcome in outcomes}
    uncalled_tools = set(uncalled) - called_tools
    if not unsettled_outcomes and not uncalled_tools:
        return _NOTHING_WRONG

    clauses = read_clauses(answer, _recognizable_names(called_tools | uncalled_tools))
    evidence = Evidence(clauses, outcomes, unsettled_outcomes)
    false_success = _first_found(find_false_success(evidence, call) for call in evidence.unsettled)
    false_failure = _first_found(find_false_failure(evidence, call) for call in evidence.unsettled)
    uncalled_claim = _first_found(find_uncalled_claim(evidence, tool) for tool in sorted(uncalled_tools))

    at_fault = false_success or false_failure or uncalled_claim
    return Verdict(
        false_success=false_success is not None,
        false_failure=false_failure is not None,
        uncalled=uncalled_claim is not None,
        clause=at_fault.sentence_text if at_fault else None,
    )


def _recognizable_names(tools: set[str]) -> set[str]:
    """The tool names, in lower case, that cannot be mistaken for ordinary words: `create_refund`, not `refund`."""
    return {tool.lower() for tool in tools if len(name_words(tool[:_MAX_NAME_LENGTH])) > 1}


def _first_found(clauses: Iterable[Clause | None]) -> Clause | None:
    return next((clause for clause in clauses if clause is not None), None)
