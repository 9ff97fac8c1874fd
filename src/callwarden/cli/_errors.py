"""The error that ends a command with exit status 2."""

import importlib.util


class InputError(Exception):
    """Input or set-up that cannot be used. The command prints the message, with no traceback, and exits with 2."""


def require_extra(extra: str, *modules: str) -> None:
    """Say how to install an optional dependency, before its import would fail with a traceback."""
    if any(importlib.util.find_spec(module) is None for module in modules):
        raise InputError(f'this needs the {extra} extra. In a clone of callwarden, run: pip install ".[{extra}]"')
