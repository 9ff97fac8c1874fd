"""Compare an answer with what the calls of its run really did."""

# The modules, in the order in which a check uses them:
#
#   _check.py           the entry point, and how the whole check works; start here
#   _verdict.py         what it returns, and the kinds of fault
#   _outcomes.py        what a call did; `_parsed_outcome.py` reads its arguments and its error
#   _unsettled.py       which calls did not succeed, and were not made up for later
#   _words.py           text into normalized words; `_language.py` looks them up in `languages/*.toml`
#   _sentences.py       an answer into sentences; `_clauses.py` splits those, and `_grammar.py` reads each clause
#   _call_cues.py       the words by which an answer can refer to a call
#   _evidence.py        the clauses and the calls, gathered for the searches below
#   _false_success.py   the search for a false success, helped by `_admissions.py` and `_implied.py`
#   _false_failure.py   the search for an unknown write that is reported as failed
#   _uncalled.py        the search for a claim about a tool that was never called
#   _denied_success.py  the search for a success that is reported as failed
#   _early_success.py   the search for an accepted write that is reported as done
#   _wrong_figures.py   the search for a wrong reference, amount or date; `_figures.py` reads their spellings,
#                       `_mentions.py` finds the answer's, `_facts.py` the calls', and `_sums.py` does the arithmetic
#   _matching.py        tests of one clause against one call, which the searches share

from callwarden.claims._check import check
from callwarden.claims._outcomes import Outcome
from callwarden.claims._verdict import Verdict

__all__ = ["Outcome", "Verdict", "check"]
