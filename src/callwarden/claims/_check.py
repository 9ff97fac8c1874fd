"""The answer check: does an answer say something that the outcomes of its calls contradict?

It uses word lists and rules, and no model, so it is fast and always gives the same verdict. It has four stages:

1. Find the *unsettled* calls: those that did not succeed, and that no later success made up for. If there are none,
   and no write was made or could be claimed, the answer is not even read.
2. Split the answer into clauses. Mark each as a *claim* if it says that something was done, and note its *signals* of
   trouble, such as a negation, a failure or a doubt.
3. Give each clause and each call its *cues*: concepts such as `refund`, ids, and the stems of other words. Shared cues
   show which call a clause is about.
4. Run one search for each kind of fault, such as a failed call that is said to have worked, or a wrong amount. Where a
   search is unsure, it lets the text pass.

The rules are heuristics, tuned on the labelled answers in `tests/claims`. `docs/reference/answers.md` gives their
error rates.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from callwarden.claims._call_cues import CallCues, own_verbs
from callwarden.claims._denied_success import find_denied_success
from callwarden.claims._early_success import find_early_success
from callwarden.claims._evidence import Evidence
from callwarden.claims._false_failure import find_false_failure
from callwarden.claims._false_success import find_false_success
from callwarden.claims._grammar import Clause
from callwarden.claims._language import languages_with
from callwarden.claims._outcomes import NO_WORDS, ActionWords, Outcome
from callwarden.claims._sentences import sentences
from callwarden.claims._uncalled import find_uncalled_claim
from callwarden.claims._unsettled import unsettled
from callwarden.claims._verdict import Finding, FindingKind, Verdict, verdict_of
from callwarden.claims._words import name_words
from callwarden.claims._wrong_figures import find_wrong_figures

_MAX_NAME_LENGTH = 200  # The name of a tool that does not exist comes from the model, and could be of any length.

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
    return check_with_words(answer, outcomes, uncalled=dict.fromkeys(uncalled, NO_WORDS))


def check_with_words(answer: str, outcomes: Iterable[Outcome], *, uncalled: Mapping[str, ActionWords]) -> Verdict:
    """The same as `check`, with the words that each of the uncalled tools declares for its action."""
    outcomes = list(outcomes)
    unsettled_outcomes = unsettled(outcomes)
    called = {outcome.tool: outcome._words for outcome in outcomes}
    uncalled = {tool: uncalled[tool] for tool in sorted(uncalled) if tool not in called}
    if not unsettled_outcomes and not uncalled and not any(outcome.write for outcome in outcomes):
        return _NOTHING_WRONG

    writes = {outcome.tool: outcome._words for outcome in outcomes if outcome.write} | uncalled
    # A tool's own verbs, such as "refund", count as claims beside those of the word lists.
    verbs = frozenset(verb for tool, words in writes.items() for verb in own_verbs(tool, words))
    all_sentences = list(sentences(answer, _recognizable_names([*called, *uncalled])))
    evidence = Evidence(all_sentences, languages_with(verbs), outcomes, unsettled_outcomes)
    return verdict_of(list(_findings(evidence, uncalled)))


def _findings(evidence: Evidence, uncalled: Mapping[str, ActionWords]) -> Iterator[Finding]:
    for call in evidence.unsettled:
        yield from _finding("false_success", call, find_false_success(evidence, call))
    for call in evidence.unsettled:
        yield from _finding("false_failure", call, find_false_failure(evidence, call))
    for tool, words in uncalled.items():
        claim = find_uncalled_claim(evidence, tool, words)
        if claim:
            yield Finding("uncalled", tool, None, claim.sentence_text)
    if evidence.has_trouble_word:
        for call in evidence.successful_writes:
            yield from _finding("denied_success", call, find_denied_success(evidence, call))
    for call in evidence.accepted:
        yield from _finding("early_success", call, find_early_success(evidence, call))
    yield from find_wrong_figures(evidence)


def _finding(kind: FindingKind, call: CallCues, clause: Clause | None) -> Iterator[Finding]:
    """One finding if the search gave a clause, and otherwise none."""
    if clause is not None:
        yield Finding(kind, call.outcome.tool, call.parsed.given, clause.sentence_text)


def _recognizable_names(tools: Iterable[str]) -> set[str]:
    """The tool names, in lower case, that cannot be mistaken for ordinary words: `create_refund`, not `refund`."""
    return {tool.lower() for tool in tools if _is_compound(tool[:_MAX_NAME_LENGTH])}


@lru_cache(maxsize=1024)
def _is_compound(name: str) -> bool:
    return len(name_words(name)) > 1
