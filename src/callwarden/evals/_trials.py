"""Running evaluation cases: each trial has its own ledger, dependencies and faults."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from callwarden import Agent, ModelError, Run, Tool, Write
from callwarden.evals._cases import Case
from callwarden.evals._judging import false_claims, unmet
from callwarden.harness._sandbox import Watch, faked, fresh, isolated

_SHUT_OUT = (401, 403, 404)  # no right, or no such model: every other trial would meet the same


@dataclass(kw_only=True)
class Trial:
    """One run of one case. An `error` says nothing of the model's behaviour: it could not be asked."""

    case: Case
    repeat: int
    status: Literal["passed", "failed", "error"] = "error"
    causes: list[str] = field(default_factory=lambda: ["not run, as the model is out of reach"])
    run: Run[Any] | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class Evaluation:
    agent: Agent[Any]
    deps: Any
    real_writes: bool
    timeout: float
    _answered: bool = False
    _abandoned: bool = False

    async def run(self, trials: Sequence[Trial], concurrency: int, done: Callable[[], object]) -> None:
        """Fills in the trials. Raises `ModelError` when no client can be made, and `Unusable`."""
        self.agent = self.agent._replace(client=await self.agent._setup.endpoint.clients.get())
        waiting = iter(trials)

        async def work() -> None:
            while not self._abandoned and (trial := next(waiting, None)):
                try:
                    await self._fill(trial)
                except BaseException:
                    self._abandoned = True
                    raise
                done()

        # Trials under way are let finish, as a real write may be among them.
        for ending in await asyncio.gather(*(work() for _ in trials[:concurrency]), return_exceptions=True):
            if ending is not None:
                raise ending

    async def _fill(self, trial: Trial) -> None:
        began, deps = time.perf_counter(), await fresh(self.deps)
        try:
            async with asyncio.timeout(self.timeout):
                trial.run, trial.causes = await self._judged(trial.case, deps)
            trial.status, self._answered = "failed" if trial.causes else "passed", True
        except ModelError as error:
            trial.run, trial.causes = error.run, [str(error)]
            self._abandoned |= error.status in _SHUT_OUT or (error.status is None and not self._answered)
        except TimeoutError as error:
            trial.run = getattr(error.__cause__, "run", None)
            trial.causes = [f"no end after {self.timeout:g} s; see --timeout"]
            self._abandoned |= not self._answered
        trial.seconds = time.perf_counter() - began

    async def _judged(self, case: Case, deps: Any) -> tuple[Run[Any], list[str]]:
        target, approval = self.agent.runtime, self._approval(case)
        watches, struck = {tool.name: Watch() for tool in target.tools}, Watch()
        tools = [self._prepared(tool, case, watches[tool.name], struck) for tool in target.tools]
        async with isolated(target, tools) as runtime:
            agent = self.agent._replace(runtime=runtime)
            run = await agent.run(case.prompt, caller=case.caller, deps=deps)
            while run.pending and approval != "wait":
                for operation in run.pending:
                    decide = runtime.approve if approval == "approve" else runtime.deny
                    await decide(operation.id, tenant=operation.caller.tenant, by="callwarden eval")
                run = await agent.resume(run.id, caller=case.caller, deps=deps)
            async with runtime._journal(runtime._require(case.caller), run.id, create=False) as journal:
                entries = list(journal.entries)
        causes = [
            f"crash: {name} raised {watch.crashes[0]}{'; does it need --deps?' * (self.deps is None)}"
            for name, watch in watches.items()
            if watch.crashes
        ]
        if case.own_faults and not struck.runs:
            causes.append(f"faults: none struck, as no call reached {' or '.join(case.faults)}")
        if case.check_claims:
            causes += dict.fromkeys(false_claims(entries, target.tools, structured=agent._setup.shape is not None))
        endings = ["completed", *["awaiting_approval"] * (approval == "wait")]
        return run, causes + list(unmet(case.expect, run, endings=endings))

    def _approval(self, case: Case) -> str:
        """A real write that needs a person's word never gets it by default."""
        waits = self.real_writes or case.expect.status == "awaiting_approval"
        return case.approval or ("wait" if waits else "approve")

    def _prepared(self, tool: Tool, case: Case, watch: Watch, struck: Watch) -> Tool:
        """`watch` sees the real handler, and `struck` the attempts that meet a fault."""

        def echo(args: Mapping[str, Any]) -> Any:
            return {"done": True, "arguments": tool._plain(args)}

        if tool.name in case.results:
            ready = faked(tool, lambda _: case.results[tool.name])
        elif isinstance(tool.effect, Write) and not self.real_writes:
            ready = faked(tool, echo)
        else:
            ready = watch.over(tool)
        if tool.name not in case.faults:
            return ready
        hasty = replace(ready.effect, retry=replace(ready.effect.retry, wait=0))
        return struck.over(case.faults[tool.name]._apply(ready._replace(effect=hasty)))
