"""The engine of `callwarden eval`: it puts written cases to a model, and judges the calls and answers. Private.

`_cases` reads the cases, `_trials` runs them, and `_judging` and `_wording` say why a run does not meet its case.
"""
