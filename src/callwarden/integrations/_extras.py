"""Says which extra an integration needs."""

from importlib.util import find_spec


def require(extra: str, *modules: str) -> None:
    """Call it above an integration's imports, with the top-level modules that its extra installs."""
    for module in modules:
        if find_spec(module) is None:
            command = f'pip install ".[{extra}]"'
            raise ImportError(f"This needs the {extra} extra. In a clone of callwarden, run: {command}", name=module)
