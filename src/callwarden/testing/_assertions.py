"""Assertions on a run's results. Each failure lists every call, so it reads well without a test framework."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from callwarden.tools._calls import Status

if TYPE_CHECKING:
    from callwarden import Result, Run, Tool


def assert_called(
    run: Run[Any],
    tool: str | Tool[..., Any],
    *,
    arguments: Mapping[str, Any] | None = None,
    status: str | None = None,
    code: str | None = None,
    times: int | None = None,
) -> None:
    """The model called the tool at least once, or exactly `times` times, in a way that fits all that is given.

    `arguments` need only be among those that the model sent. A call counts even if it was refused or replayed.
    """
    __tracebackhide__ = True
    if status not in (None, *get_args(Status)):  # with times=0, a misspelling would always pass
        raise ValueError(f"status is {status!r}; give one of {', '.join(get_args(Status))}.")
    wanted = {"tool": _name(tool), "status": status, "code": code}
    wanted = {field: value for field, value in wanted.items() if value is not None}
    found = sum(
        all(getattr(result, field) == value for field, value in wanted.items()) and _sent(result, arguments or {})
        for result in run.results
    )
    if found == 0 if times is None else found != times:
        described = ", ".join(f"{field}={value!r}" for field, value in wanted.items())
        described += f", arguments={dict(arguments)!r}" if arguments else ""
        count = "at least 1" if times is None else times
        raise _failure(run, f"Expected {count} call(s) with {described}; found {found}.")


def assert_order(run: Run[Any], *tools: str | Tool[..., Any]) -> None:
    """The model called these tools in this order, perhaps with other calls between them."""
    __tracebackhide__ = True
    names, called = [_name(tool) for tool in tools], (result.tool for result in run.results)
    if not all(name in called for name in names):  # each search goes on from where the last one stopped
        raise _failure(run, f"Expected calls in the order {', '.join(names)}.")


def assert_settled(run: Run[Any]) -> None:
    """The run completed, and each call succeeded or was made good by a later one."""
    __tracebackhide__ = True
    if run.status != "completed" or run.unsettled:
        raise _failure(run, f"Expected a settled run; it is {run.status}, with {len(run.unsettled)} unsettled call(s).")


def _name(tool: str | Tool[..., Any]) -> str:
    return tool if isinstance(tool, str) else tool.name


def _sent(result: Result, arguments: Mapping[str, Any]) -> bool:
    try:
        sent = json.loads(result._sent) if isinstance(result._sent, str) else result._sent
    except (ValueError, RecursionError):
        sent = None
    return all(isinstance(sent, Mapping) and name in sent and sent[name] == value for name, value in arguments.items())


def _failure(run: Run[Any], expectation: str) -> AssertionError:
    calls = [f"  {r.tool} {r._sent}: {r.status}{f' ({r.code})' if r.code else ''}" for r in run.results]
    return AssertionError("\n".join([expectation, "The run's calls:", *(calls or ["  none"])]))
