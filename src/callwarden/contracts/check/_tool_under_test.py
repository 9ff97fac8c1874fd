"""The tool that the contract tests examine: the arguments to call it with, and the two ways to run it.

With a stand-in, the tool keeps its declaration and gets a fake handler. That tests the schema and the options, and
can do no harm. With the real handler, the user's own code runs, and a write is really made.

There are two sources of arguments. An example is generated from the schema: it is valid, but its ids name nothing
that exists. A sample comes from the user, and is known to work. A real write is only ever given samples.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from callwarden._internals import ToolView, envelope
from callwarden.contracts.check._arguments import generate, is_valid
from callwarden.contracts.check._experiment import Experiment, describe_result
from callwarden.contracts.check._samples import Arguments, Samples
from callwarden.contracts.check._verdicts import CheckFailed, CheckSkipped
from callwarden.harness._faults import Fault, with_fault
from callwarden.harness._sandbox import Spy, isolated_runtime, make_deps, with_fake_service
from callwarden.harness._schema_walker import ArgumentField, SchemaWalker
from callwarden.tools._calls import Result
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden import Runtime

_STAND_IN_TIMEOUT = 10  # Seconds, at the least, so that a short timeout on a busy machine does not fail a test.


@dataclass(kw_only=True)
class ToolUnderTest:
    """One for each tool, shared by its tests in all categories."""

    target: Runtime
    tool: Tool
    samples: Samples
    deps: Any
    effect_counter: Callable[[Any], Any] | None
    has_succeeded: bool = False
    """Whether the real handler has succeeded on any ordinary call."""
    first_sample_problem: str | None = None
    """What went wrong with the first sample that did not work."""
    _samples_used: int = 0

    @cached_property
    def view(self) -> ToolView:
        return ToolView(self.tool)

    @property
    def write(self) -> Write | None:
        """The tool's effect if it is a write, and None for a read."""
        return self.tool.effect if isinstance(self.tool.effect, Write) else None

    def fields(self, arguments: Arguments) -> list[ArgumentField]:
        """Each value in the arguments, at any depth, with its schema."""
        return list(self._walker.fields(arguments))

    def example(self) -> Arguments:
        """Valid arguments with as many fields as possible. The first sample's values are used where there are any."""
        if self.samples.arguments:
            sample = self.samples.arguments[0]
            completed = (self._generated or {}) | sample
            return completed if is_valid(self.tool, completed) else sample
        if self._generated is None:
            raise CheckSkipped("no valid arguments could be made from the schema; give a sample")
        return self._generated

    def other_example(self) -> Arguments | None:
        """Valid arguments that differ from `example` wherever they can, or None if there are none."""
        generated = generate(self.tool, variant=1)
        if generated:
            return generated
        return self.samples.arguments[1] if len(self.samples.arguments) > 1 else None

    def next_sample(self) -> Arguments:
        """Arguments for the real handler. A write takes its samples in turn, since each may work only once."""
        samples = self.samples.arguments
        if not self.write:
            return samples[0] if samples else self.example()
        if not samples:
            raise CheckSkipped("a real write is never given made-up arguments; give a sample")
        sample = samples[self._samples_used % len(samples)]
        self._samples_used += 1
        return sample

    def with_stand_in(
        self, fault: Fault | None = None, *, authorize: bool = False, **tool_options: Any
    ) -> AbstractAsyncContextManager[Experiment]:
        """An experiment in which a fake handler answers with `stand_in_answer`.

        The target's `authorize` would refuse a generated id, so it is off unless asked for, and the caller then has
        exactly the tool's scopes. `tool_options` replace options of `@tool`.
        """
        # The callbacks for approval and preview may need real data, so they do not run either.
        defaults = {
            "approval": bool(self.view.approval),
            "preview": None,
            "timeout": max(self.tool.timeout, _STAND_IN_TIMEOUT),
        }
        faked = with_fake_service(self.tool, self.stand_in_answer)
        stand_in = ToolView(faked).copy_with(**(defaults | tool_options))
        caller = self._caller
        if not authorize:
            caller = Caller(tenant=caller.tenant, user=caller.user, scopes=self.view.scopes)
        return self._experiment(stand_in, fault, caller, authorize=authorize)

    def stand_in_answer(self, args: Any) -> dict[str, str]:
        """It depends on the validated arguments, so that a test can tell whose result a call got."""
        return {"for": self.view.fingerprint(args)[:8]}

    def with_real_handler(
        self, fault: Fault | None = None, *, authorize: bool = True, **effect_options: Any
    ) -> AbstractAsyncContextManager[Experiment]:
        """An experiment on the real handler. Nothing is retried, reconciled or sent again unless it is asked for.

        `effect_options` are options of `Read` or `Write`, such as `reconcile=`, that turn these on again.
        """
        no_recovery: dict[str, Any] = {"retry": Retry(attempts=1)}
        if self.write:
            no_recovery |= {"reconcile": None, "settle": None, "idempotent_for": None}
        effect = replace(self.tool.effect, **(no_recovery | effect_options))
        return self._experiment(self.view.copy_with(effect=effect), fault, self._caller, authorize=authorize)

    def require_success(self, experiment: Experiment, result: Result) -> Any:
        """The data of an ordinary call of the real handler. If that call failed, the test ends here.

        The tool is blamed only for a crash on an unused sample. Any other failure may be the fault of the arguments.
        """
        if result.status == "succeeded":
            self.has_succeeded = True
            return envelope(result)["data"]
        crash = experiment.describe_crash(result)
        problem = crash or f"the call got {describe_result(result)}"
        if not self.samples.arguments:
            raise CheckSkipped(f"with generated arguments, {problem}; give a sample")
        self.first_sample_problem = self.first_sample_problem or problem
        if self._samples_used > len(self.samples.arguments):
            raise CheckSkipped(f"with a sample that was used before, {problem}; give more, or fresh dependencies")
        if crash:
            raise CheckFailed(f"with the sample, {problem}")
        raise CheckSkipped(f"with the sample, {problem}")

    async def call_successfully(self, experiment: Experiment, arguments: Arguments) -> Any:
        """Make an ordinary call of the real handler, and give its data as `require_success` does."""
        return self.require_success(experiment, await experiment.call(arguments))

    async def call_stand_in(self, experiment: Experiment, arguments: Arguments) -> Result:
        """Make a valid call. If it does not reach the stand-in, the test is skipped."""
        result = await experiment.call(arguments)
        if not experiment.spy.runs:
            raise self.skip_unreached(result)
        return result

    def skip_unreached(self, result: Result) -> CheckSkipped:
        """The exception to raise when a valid call was stopped before it reached the stand-in."""
        if result.code != "INTERNAL_ERROR":
            advice = "give a sample and dependencies"
            return CheckSkipped(f"a valid call got {describe_result(result)} before any handler; {advice}")
        problem = "a validator, key or resource callback raised on a valid call"
        if self.samples.arguments:
            self.first_sample_problem = self.first_sample_problem or problem
        return CheckSkipped(f"{problem}; mend it, or give the sample and the dependencies that it needs")

    @cached_property
    def _walker(self) -> SchemaWalker:
        return SchemaWalker(self.view.schema)

    @cached_property
    def _generated(self) -> Arguments | None:
        return generate(self.tool)

    @property
    def _caller(self) -> Caller:
        return self.samples.caller or Caller(tenant="check", user="check", scopes=self.view.scopes)

    @asynccontextmanager
    async def _experiment(
        self, tool: Tool, fault: Fault | None, caller: Caller, *, authorize: bool
    ) -> AsyncIterator[Experiment]:
        # The fault goes outside the spy, so that the spy sees only the attempts that reach the handler.
        spy = Spy()
        tool = spy.wrap(tool)
        if fault:
            tool = with_fault(tool, fault)
        tool = ToolView(tool).copy_with(after=())  # The tools that `after` names are not in this runtime.
        deps = await make_deps(self.deps)
        runtime_changes = {} if authorize else {"authorize": None}
        async with isolated_runtime(self.target, [tool], **runtime_changes) as runtime:
            yield Experiment(
                tool=tool, runtime=runtime, caller=caller, deps=deps, spy=spy, effect_counter=self.effect_counter
            )
