"""The engine of `callwarden eval`: it puts written cases to a model, and judges the calls and answers. Private.

`_cases` reads the cases and `_trials` runs them. `_judging`, `_wording` and `_false_claims` say why a run fails.
"""
