"""The contract tests of `callwarden check`, generated for each tool from its declaration. Private.

Start at `_checks`, which lists the ten categories. Their tests are in `_inputs`, `_effects` and `_outputs`, and they
call the tool through `_bench`. Arguments come from the user (`_samples`) or from the schema (`_arguments`).
"""
