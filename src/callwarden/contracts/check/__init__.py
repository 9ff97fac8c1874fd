"""The contract tests of `callwarden check`, generated for each tool from its declaration. Private.

Start at `_checks`, which lists the ten categories. Their tests are in `_inputs`, `_effects` and `_outputs`. Each test
gets a `ToolUnderTest`, and runs one or more experiments on it (`_experiment`). The arguments of the calls come from
the user (`_samples`) or are made from the schema (`_arguments`, `_patterns`).
"""
