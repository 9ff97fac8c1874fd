"""The public way into the contract checks, whose code is imported only when it is asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from callwarden import Agent, Runtime


def contract_checks(
    target: Runtime | Agent[Any],
    *,
    samples: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    deps: Any = None,
    real: bool = False,
    effects: Callable[[Any], Any] | None = None,
) -> Sequence[Callable[[], None]]:
    """The checks of `callwarden check`, for `@pytest.mark.parametrize("check", contract_checks(runtime), ids=repr)`.

    Calling one runs it. It raises `AssertionError` on a failure, and `unittest.SkipTest` if it could not be tried.
    The target's ledger and `on_event` are never used.

    Args:
        samples: A caller and each tool's sample arguments, or the path of a YAML or JSON file that holds them.
        deps: `ctx.deps`. A function or a class is called for each experiment, so that none sees another's effects.
        real: Also run the real handlers and `reconcile`. Writes are made, several times each.
        effects: Given the dependencies, counts the changes that the services have made so far.

    Raises:
        TypeError: The target is neither a `Runtime` nor an `Agent`.
        ValueError: The samples cannot be used, or the target has no tool.
    """
    from callwarden import Agent, Runtime
    from callwarden.contracts.check._checks import make_checks

    runtime = target.runtime if isinstance(target, Agent) else target
    if not isinstance(runtime, Runtime):
        raise TypeError(f"target is a {type(target).__name__}; give a Runtime or an Agent.")
    return make_checks(runtime, samples, deps=deps, real=real, count_effects=effects)
