"""One experiment of a contract test: calls to one tool, on a runtime with an empty ledger and new dependencies."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from callwarden._internals import ToolView, envelope
from callwarden.contracts.check._samples import Arguments
from callwarden.harness._errors import UnusableInput, describe_error, quoted
from callwarden.harness._sandbox import Spy, maybe_await
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden import Runtime


@dataclass(kw_only=True)
class Experiment:
    """Plays the model and the approver. Its calls go through the whole pipeline, as an application's would."""

    tool: Tool
    runtime: Runtime
    caller: Caller
    deps: Any
    spy: Spy
    """Records what reached the handler, be it the real one or the stand-in."""
    effect_counter: Callable[[Any], Any] | None
    """The user's function of the dependencies that counts the changes made so far, if the user gave one."""
    _call_numbers: itertools.count[int] = field(default_factory=itertools.count)

    def make_calls(self, *arguments: Arguments, unconverted: bool = False) -> list[Call]:
        """One call for each set of arguments, in the form in which a model sends them.

        `unconverted` sends them just as they are, for a test of arguments that are wrong or incomplete on purpose.
        """
        calls = []
        for sent in arguments:
            if not unconverted:
                # A sample may hold null in the place of a default. That cannot be converted, and is sent as it is.
                with contextlib.suppress(Exception):
                    sent = ToolView(self.tool).to_wire(sent)
            calls.append(Call(id=f"call_{next(self._call_numbers)}", name=self.tool.name, arguments=sent))
        return calls

    async def execute(self, calls: list[Call], *, caller: Caller | None = None, run_id: str = "check") -> list[Result]:
        """Execute the calls as one turn, approving whatever waits for approval."""
        caller = caller or self.caller
        while True:
            results = await self.runtime.execute(calls, caller=caller, deps=self.deps, run_id=run_id)
            pending = {r.operation_id for r in results if r.status == "awaiting_approval" and r.operation_id}
            if not pending:
                return results
            for operation_id in pending:
                await self.runtime.approve(operation_id, tenant=caller.tenant, by="callwarden check")

    async def call(
        self, arguments: Arguments, *, unconverted: bool = False, caller: Caller | None = None, run_id: str = "check"
    ) -> Result:
        """Execute a turn of one call."""
        [result] = await self.execute(self.make_calls(arguments, unconverted=unconverted), caller=caller, run_id=run_id)
        return result

    async def count_effects(self) -> int | None:
        """How many changes the user's services have made so far. Always None if the user cannot count them."""
        if self.effect_counter is None:
            return None
        try:
            total = await maybe_await(self.effect_counter(self.deps))
        except Exception as error:
            raise UnusableInput(f"counting the effects failed: {describe_error(error)}") from error
        if type(total) is not int:
            raise UnusableInput(f"counting the effects gave {quoted(total, 60)}, not a whole number")
        return total

    def describe_crash(self, result: Result) -> str | None:
        """What went wrong in the tool's own code. None if the result is a success or a deliberate refusal."""
        if result.status == "succeeded":
            return None
        if self.spy.crashes:
            crash = self.spy.crashes[-1]
            lacks_deps = self.deps is None and "NoneType" in crash
            hint = " (no dependencies were given)" if lacks_deps else ""
            return f"the handler raised {crash}{hint}"
        if result.code == "TIMEOUT" or result.status == "unknown":
            return f"the handler did not answer within its timeout of {self.tool.timeout:g} s"
        if result.code != "INTERNAL_ERROR":
            return None
        if self.spy.returned:
            return "its result cannot be made JSON"
        return "a validator, key or resource callback raised"


def describe_result(result: Result) -> str:
    """Words that follow "the call got": an error's code and message, or "a success"."""
    if not result.code:
        return "a success"
    return f"{result.code} ({envelope(result)['error']['message'][:160]})"


def scalars(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar inside a JSON value, after its dotted path, as in `("lines.0.sku", "A1")`."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield from scalars(member, f"{name}.{key}".removeprefix("."))
