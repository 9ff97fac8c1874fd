"""One tool on the bench: its arguments, and a runtime of its own for each experiment."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from callwarden.contracts.check._arguments import generate, is_valid, on_wire
from callwarden.contracts.check._samples import Arguments, Samples
from callwarden.harness._faults import Fault
from callwarden.harness._input import Unusable, shown
from callwarden.harness._places import Outline, Place
from callwarden.harness._sandbox import Watch, awaited, described, faked, fresh, isolated
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden import Runtime


class Failed(Exception):
    """The tool breaks its contract."""


class Skipped(Exception):
    """It could not be tried."""


class Moot(Exception):
    """The real handler has no part in this category, for this tool."""


def expect(holds: object, problem: str) -> None:
    if not holds:
        raise Failed(problem)


def outcome(result: Result) -> str:
    return f"{result.code} ({result._envelope['error']['message'][:160]})" if result.code else "a success"


@dataclass(kw_only=True)
class Rig:
    """One experiment. Calls go through the whole pipeline, and those that wait for approval get it."""

    tool: Tool
    runtime: Runtime
    caller: Caller
    deps: Any
    watch: Watch
    counter: Callable[[Any], Any] | None
    _ids: itertools.count[int] = field(default_factory=itertools.count)

    def calls(self, *arguments: Arguments, as_is: bool = False) -> list[Call]:
        def sent(one: Arguments) -> Arguments:
            with contextlib.suppress(Exception):  # a sample may hold null for a default, which has no declared shape
                return one if as_is else on_wire(self.tool, one)
            return one

        return [Call(id=f"call_{next(self._ids)}", name=self.tool.name, arguments=sent(one)) for one in arguments]

    async def execute(self, calls: list[Call], *, caller: Caller | None = None, run: str = "check") -> list[Result]:
        caller = caller or self.caller
        while True:
            results = await self.runtime.execute(calls, caller=caller, deps=self.deps, run_id=run)
            pending = {r.operation_id for r in results if r.status == "awaiting_approval" and r.operation_id}
            if not pending:
                return results
            for operation_id in pending:
                await self.runtime.approve(operation_id, tenant=caller.tenant, by="callwarden check")

    async def call(self, arguments: Arguments, *, as_is: bool = False, **options: Any) -> Result:
        return (await self.execute(self.calls(arguments, as_is=as_is), **options))[0]

    async def effects(self) -> int | None:
        """How many changes the user's services have made so far, if the user can count them."""
        if self.counter is None:
            return None
        try:
            total = await awaited(self.counter(self.deps))
        except Exception as error:
            raise Unusable(f"counting the effects failed: {described(error)}") from error
        if type(total) is not int:
            raise Unusable(f"counting the effects gave {shown(total, 60)}, not a whole number")
        return total

    def crash(self, result: Result) -> str | None:
        """What went wrong, when the result is neither a success nor a refusal."""
        if result.status == "succeeded":
            return None
        if self.watch.crashes:
            lacking = self.deps is None and "NoneType" in self.watch.crashes[-1]
            return f"the handler raised {self.watch.crashes[-1]}{' (no dependencies were given)' * lacking}"
        if result.code == "TIMEOUT" or result.status == "unknown":
            return f"the handler did not answer within its timeout of {self.tool.timeout:g} s"
        if result.code != "INTERNAL_ERROR":
            return None
        return "its result cannot be made JSON" if self.watch.values else "a validator, key or resource callback raised"


@dataclass(kw_only=True)
class Bench:
    target: Runtime
    tool: Tool
    samples: Samples
    deps: Any
    counter: Callable[[Any], Any] | None
    worked: bool = False
    """Whether the real handler has succeeded on an ordinary call."""
    refusal: str | None = None
    """What the first sample that did not work got."""
    _taken: int = 0

    @property
    def write(self) -> Write | None:
        return self.tool.effect if isinstance(self.tool.effect, Write) else None

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.tool._declared)

    def places(self, arguments: Arguments) -> list[Place]:
        return list(self.outline.places(arguments))

    @cached_property
    def _generated(self) -> Arguments | None:
        return generate(self.tool)

    def example(self) -> Arguments:
        """Arguments for a stand-in: generated, with the first sample's values where there is one."""
        for sample in self.samples.arguments[:1]:
            fuller = (self._generated or {}) | sample
            return fuller if is_valid(self.tool, fuller) else sample
        if self._generated is None:
            raise Skipped("no valid arguments could be made from the schema; give a sample")
        return self._generated

    def other_example(self) -> Arguments | None:
        return generate(self.tool, variant=1) or next(iter(self.samples.arguments[1:]), None)

    def sample(self) -> Arguments:
        """Arguments for the real handler. A write takes its samples in turn, since each may work only once."""
        given = self.samples.arguments
        if not self.write:
            return given[0] if given else self.example()
        if not given:
            raise Skipped("a real write is never given made-up arguments; give a sample")
        self._taken += 1
        return given[(self._taken - 1) % len(given)]

    def need(self, rig: Rig, result: Result) -> Any:
        """The data of an ordinary call of the real handler. Without it, an experiment would prove nothing."""
        if result.status == "succeeded":
            self.worked = True
            return result._envelope["data"]
        crash = rig.crash(result)
        problem = crash or f"the call got {outcome(result)}"
        if not self.samples.arguments:
            raise Skipped(f"with generated arguments, {problem}; give a sample")
        self.refusal = self.refusal or problem
        if self._taken > len(self.samples.arguments):
            raise Skipped(f"with a sample that was used before, {problem}; give more, or fresh dependencies")
        raise (Failed if crash else Skipped)(f"with the sample, {problem}")

    def stand_in(
        self, fault: Fault | None = None, *, authorize: bool = False, **options: Any
    ) -> contextlib.AbstractAsyncContextManager[Rig]:
        """The declaration with a fake service behind it. Its watch counts what reaches that service."""
        watch, tool = Watch(), self.tool
        fake = faked(tool, lambda args: {"for": tool._fingerprint(args)[:8]})
        options = {"approval": bool(tool._approval), "preview": None, "timeout": max(tool.timeout, 10), **options}
        fake = watch.over(fake._replace(**options))
        given = self.samples.caller or Caller(tenant="check", user="check")
        caller = self._caller if authorize else Caller(tenant=given.tenant, user=given.user, scopes=tool._scopes)
        return self._rig(fault, fake, watch, caller, authorize)

    def live(
        self, fault: Fault | None = None, *, authorize: bool = True, **recovery: Any
    ) -> contextlib.AbstractAsyncContextManager[Rig]:
        """The real handler. Nothing is retried, reconciled or sent again unless `recovery` says so."""
        off = {"reconcile": None, "settle": None, "idempotent_for": None} if self.write else {}
        changes: dict[str, Any] = {"retry": Retry(attempts=1), **off, **recovery}
        watch, tool = Watch(), self.tool._replace(effect=replace(self.tool.effect, **changes))
        return self._rig(fault, watch.over(tool), watch, self._caller, authorize)

    @property
    def _caller(self) -> Caller:
        return self.samples.caller or Caller(tenant="check", user="check", scopes=self.tool._scopes)

    @contextlib.asynccontextmanager
    async def _rig(
        self, fault: Fault | None, tool: Tool, watch: Watch, caller: Caller, authorize: bool
    ) -> AsyncIterator[Rig]:
        tool, deps = (fault._apply(tool) if fault else tool)._replace(after=()), await fresh(self.deps)
        async with isolated(self.target, [tool], **({} if authorize else {"authorize": None})) as runtime:
            yield Rig(tool=tool, runtime=runtime, caller=caller, deps=deps, watch=watch, counter=self.counter)

    async def accepted(self, rig: Rig, arguments: Arguments, **options: Any) -> Result:
        """A call that must reach the stand-in, or else the experiment cannot go on."""
        result = await rig.call(arguments, **options)
        if not rig.watch.runs:
            raise self.unreached(result)
        return result

    def unreached(self, result: Result) -> Skipped:
        """For a valid call that stopped short of the stand-in."""
        if result.code != "INTERNAL_ERROR":
            return Skipped(f"a valid call got {outcome(result)} before any handler; give a sample and dependencies")
        problem = "a validator, key or resource callback raised on a valid call"
        if self.samples.arguments:
            self.refusal = self.refusal or problem
        return Skipped(f"{problem}; mend it, or give the sample and the dependencies that it needs")

    async def survives(self, variants: list[tuple[str, Arguments]], ordinary: Arguments, **options: Any) -> None:
        """The real handler answers or refuses each variant. Only an ordinary call that works makes a crash its own."""
        crash, worked = None, False
        for change, arguments in variants:
            async with self.live() as rig:
                result = await rig.call(arguments, **options)
                worked |= result.status == "succeeded"
                if problem := rig.crash(result):
                    crash = f"with {change}, {problem}"
                    break
        self.worked |= worked
        if not worked:
            async with self.live() as rig:
                self.need(rig, await rig.call(ordinary))
        expect(crash is None, str(crash))
