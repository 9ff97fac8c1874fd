"""The command line: it reads arguments, calls the library, and prints. Private.

Start at `_app`. Each command is in the module of its name, such as `_run` for `callwarden run`.
"""
