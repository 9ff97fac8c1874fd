"""Runs evaluation cases against a model. A trial is one run of one case.

Each trial has its own empty ledger, its own dependencies and its own faults, so trials can run at once and the
target's real ledger is never touched. Reads run their real handlers. Writes are faked unless real ones are asked for.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from callwarden import Agent, ModelError, Run, Tool, Write
from callwarden._internals import AgentView, RuntimeView, ToolView
from callwarden.agent._entries import Entry
from callwarden.evals._cases import Case
from callwarden.evals._false_claims import false_claims
from callwarden.evals._judging import unmet_expectations
from callwarden.harness._faults import with_fault
from callwarden.harness._sandbox import Spy, isolated_runtime, make_deps, with_fake_service, without_backoff

# A wrong key, no permission, or no such model. Every other trial would get the same answer.
_FATAL_HTTP_STATUSES = (401, 403, 404)


@dataclass(kw_only=True)
class Trial:
    """One run of one case. It starts as "not run", and `Evaluation.run` fills it in."""

    case: Case
    repeat: int
    """Which run of its case this is, from 1."""
    status: Literal["passed", "failed", "error"] = "error"
    """An "error" says nothing of the model's behaviour: the model could not be asked."""
    causes: list[str] = field(default_factory=lambda: ["not run, as the model is out of reach"])
    """Why it did not pass."""
    run: Run[Any] | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class Evaluation:
    """Runs trials with one agent. It gives up early when the model seems out of reach, and not once for each trial."""

    agent: Agent[Any]
    deps: Any
    """The dependencies, or a function or class that makes new ones for each trial."""
    real_writes: bool
    timeout: float
    """Seconds for one trial."""
    _model_has_answered: bool = False
    _has_given_up: bool = False

    async def run(self, trials: Sequence[Trial], concurrency: int, on_trial_done: Callable[[], object]) -> None:
        """Fill in the trials. Raises `ModelError` if no client can be made, and `UnusableInput` if no deps can."""
        # Each trial copies the agent. With the client made now, the copies share it and its connections.
        view = AgentView(self.agent)
        self.agent = view.copy_with(client=await view.client())
        waiting = iter(trials)

        async def work() -> None:
            for trial in waiting:
                if self._has_given_up:
                    return
                try:
                    await self._run_trial(trial)
                except BaseException:
                    self._has_given_up = True
                    raise
                on_trial_done()

        # After an exception the other workers finish their trials, because one may be in the middle of a real write.
        workers = [work() for _ in range(min(concurrency, len(trials)))]
        for error in await asyncio.gather(*workers, return_exceptions=True):
            if error is not None:
                raise error

    async def _run_trial(self, trial: Trial) -> None:
        started = time.perf_counter()
        deps = await make_deps(self.deps)
        try:
            async with asyncio.timeout(self.timeout):
                trial.run, trial.causes = await self._run_and_judge(trial.case, deps)
        except ModelError as error:
            trial.run = error.run
            trial.causes = [str(error)]
            was_never_reached = error.status is None and not self._model_has_answered
            if error.status in _FATAL_HTTP_STATUSES or was_never_reached:
                self._has_given_up = True
        except TimeoutError as error:
            trial.run = getattr(error.__cause__, "run", None)  # The agent puts what it had done on the cancellation.
            trial.causes = [f"no end after {self.timeout:g} s; see --timeout"]
            if not self._model_has_answered:
                self._has_given_up = True
        else:
            trial.status = "failed" if trial.causes else "passed"
            self._model_has_answered = True
        trial.seconds = time.perf_counter() - started

    async def _run_and_judge(self, case: Case, deps: Any) -> tuple[Run[Any], list[str]]:
        """The run, and the causes of its failure, of which there are none if it passed."""
        target = self.agent.runtime
        handler_spies = {tool.name: Spy() for tool in target.tools}
        fault_spy = Spy()
        tools = [self._prepare_tool(tool, case, handler_spies[tool.name], fault_spy) for tool in target.tools]
        approval = self._approval_policy(case)
        async with isolated_runtime(target, tools) as runtime:
            agent = AgentView(self.agent).copy_with(runtime=runtime)
            run = await _run_with_decisions(agent, case, deps, approval)
            journal = await _journal_of(agent, case, run)

        causes = []
        deps_hint = "; does it need --deps?" if self.deps is None else ""
        for name, spy in handler_spies.items():
            if spy.crashes:
                causes.append(f"crash: {name} raised {spy.crashes[0]}{deps_hint}")
        if case.has_own_faults and not fault_spy.runs:
            causes.append(f"faults: none struck, as no call reached {' or '.join(case.faults)}")
        if case.check_claims:
            view = AgentView(agent)
            claims = false_claims(
                journal,
                target.tools,
                answers_are_json=view.has_output_type,
                receipts_instead=view.shows_receipts_instead,
            )
            causes += dict.fromkeys(claims)  # A claim that the model repeats is listed once.
        statuses = ["completed", "awaiting_approval"] if approval == "wait" else ["completed"]
        causes += unmet_expectations(case.expect, run, default_statuses=statuses)
        return run, causes

    def _approval_policy(self, case: Case) -> str:
        if case.approval:
            return case.approval
        # A real write that needs a person's approval never gets it by default.
        if self.real_writes or case.expect.status == "awaiting_approval":
            return "wait"
        return "approve"

    def _prepare_tool(self, tool: Tool, case: Case, handler_spy: Spy, fault_spy: Spy) -> Tool:
        """The tool as this case runs it. `handler_spy` sees its real handler, and `fault_spy` its faulty attempts."""

        def pretend_done(args: Mapping[str, Any]) -> Any:
            return {"done": True, "arguments": ToolView(tool).to_json(args)}

        if tool.name in case.results:
            prepared = with_fake_service(tool, lambda args: case.results[tool.name])
        elif isinstance(tool.effect, Write) and not self.real_writes:
            prepared = with_fake_service(tool, pretend_done)
        else:
            prepared = handler_spy.wrap(tool)
        if tool.name not in case.faults:
            return prepared
        return fault_spy.wrap(with_fault(without_backoff(prepared), case.faults[tool.name]))


async def _run_with_decisions(agent: Agent[Any], case: Case, deps: Any, approval: str) -> Run[Any]:
    """Run the case's prompt, and answer each request for approval with "approve" or "deny", or stop at "wait"."""
    run = await agent.run(case.prompt, caller=case.caller, deps=deps)
    decide = agent.runtime.approve if approval == "approve" else agent.runtime.deny
    while run.pending and approval != "wait":
        for operation in run.pending:
            await decide(operation.id, tenant=operation.caller.tenant, by="callwarden eval")
        run = await agent.resume(run.id, caller=case.caller, deps=deps)
    return run


async def _journal_of(agent: Agent[Any], case: Case, run: Run[Any]) -> list[Entry]:
    view = RuntimeView(agent.runtime)
    async with view.hold_run(view.require_caller(case.caller), run.id) as journal:
        return list(journal.entries)
