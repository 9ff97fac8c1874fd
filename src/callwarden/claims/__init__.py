"""Compare an answer with what the calls of its run really did."""

# The modules, in the order in which a check uses them:
#
#   _check.py           the entry point, and how the whole check works; start here
#   _outcomes.py        what a call did; `_parsed_outcome.py` reads its arguments and its error
#   _unsettled.py       which calls did not succeed, and were not made up for later
#   _words.py           text into normalized words; `_language.py` looks them up in `languages/*.toml`
#   _sentences.py       an answer into sentences; `_clauses.py` splits those, and `_grammar.py` reads each clause
#   _call_cues.py       the words by which an answer can refer to a call
#   _evidence.py        the clauses and the calls, gathered for the three searches below
#   _false_success.py   the search for a false success, helped by `_admissions.py` and `_implied.py`
#   _false_failure.py   the search for an unknown write that is reported as failed
#   _uncalled.py        the search for a claim about a tool that was never called
#   _matching.py        tests of one clause against one call, which the searches share
#   _statement.py       the plain statement that replaces a false answer

from callwarden.claims._check import Verdict, check
from callwarden.claims._outcomes import Outcome

__all__ = ["Outcome", "Verdict", "check"]
