"""Turns a missing optional dependency into an error that says how to install it."""

from importlib.util import find_spec


def require(extra: str, *modules: str) -> None:
    """Raise `ImportError` unless these top-level modules, which the extra installs, can be imported.

    An integration calls this above its other imports, so that the user gets this message and not Python's.
    """
    for module in modules:
        if find_spec(module) is None:
            command = f'pip install ".[{extra}]"'
            raise ImportError(f"This needs the {extra} extra. In a clone of callwarden, run: {command}", name=module)
