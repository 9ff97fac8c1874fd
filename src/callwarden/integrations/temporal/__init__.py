"""An agent on Temporal: a run is a workflow, and each turn an activity. Needs the `temporal` extra."""

# ruff: noqa: E402 (the extra is checked before it is imported)

from callwarden.integrations._extras import require

require("temporal", "temporalio")

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, Generic

from temporalio.client import (
    Client,
    WithStartWorkflowOperation,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from callwarden.agent._agent import Agent
from callwarden.agent._entries import Entry
from callwarden.agent._options import Prompt
from callwarden.agent._run import ModelError, Output, Run
from callwarden.agent._steps import Steps
from callwarden.integrations.temporal._activities import HEARTBEAT, Activities
from callwarden.integrations.temporal._runs import admit, glance, take
from callwarden.integrations.temporal._workflow import SILENCE, RunWorkflow, Standing, Ticket
from callwarden.ledger._digests import run_digest
from callwarden.ledger._operation import Operation
from callwarden.runtime._events import logger
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._tool import Tool

__all__ = ["TemporalAgent"]


class TemporalAgent(Generic[Output]):
    """Has Temporal's workers take an agent's runs to their end. The application and each worker make the same one.

    Args:
        agent: Its ledger holds the runs, so every process must reach that ledger.
        client: A connected `temporalio.client.Client`.
        task_queue: One for each agent.
    """

    def __init__(self, agent: Agent[Output], *, client: Client, task_queue: str) -> None:
        if not isinstance(agent, Agent):
            raise DefinitionError(f"TemporalAgent: agent is a {type(agent).__name__}; give an Agent.")
        if not isinstance(client, Client):
            raise DefinitionError("TemporalAgent: give client=await temporalio.client.Client.connect(...).")
        if not (isinstance(task_queue, str) and task_queue.strip()):
            raise DefinitionError(f"TemporalAgent: task_queue is {task_queue!r}; give a name.")
        runtime = agent.runtime
        if runtime._ledger is None or runtime._ledger.address.kind == "memory":
            raise DefinitionError("TemporalAgent: workers share runs through the ledger; give the Runtime a real one.")
        self._agent, self._client, self._task_queue = agent, client, task_queue
        # Only workers have the deps that `authorize` needs, so the application's side is granted nothing.
        refusing = runtime._services.authorize and runtime._replace(authorize=lambda ctx, args: False)
        self._reader = agent._replace(runtime=refusing or runtime)

    def worker(
        self,
        *,
        deps: Callable[[Caller], Any] | None = None,
        retry: Retry = Retry(attempts=10, wait=1, max_wait=60),  # noqa: B008 (it is frozen)
        poll: float = 30,
        **options: Any,
    ) -> Worker:
        """A Temporal worker for this agent: `await` its `run()`, or enter it with `async with`.

        Args:
            deps: Called with the caller before each turn, and awaited if need be; gives `ctx.deps`.
            retry: For a turn that fails in a way that may pass, on top of the agent's own `retry`.
            poll: Seconds between looks at the ledger while a run awaits approval.
            **options: For `temporalio.worker.Worker`, such as `max_concurrent_activities`.
        """
        if not (deps is None or callable(deps)):
            raise DefinitionError("worker: deps is a function of the caller, as in deps=lambda caller: shop.")
        if not isinstance(retry, Retry):
            raise DefinitionError(f"worker: retry is {retry!r}; give a Retry, such as Retry(attempts=1) for none.")
        check_seconds("worker: poll", poll)
        turns = Activities(agent=self._agent, deps=deps, retry=retry, poll=poll, is_running=self._is_running)
        options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=HEARTBEAT))
        return Worker(
            self._client,
            task_queue=self._task_queue,
            workflows=[RunWorkflow],
            activities=[turns.model_turn, turns.tool_turn, turns.decision],
            **options,
        )

    async def run(
        self,
        prompt: Prompt,
        *,
        caller: Caller | None = None,
        run_id: str | None = None,
        conversation_id: str | None = None,
        tool_choice: str | Tool[..., Any] = "auto",
        allowed: Iterable[str | Tool[..., Any]] | None = None,
    ) -> Run[Output]:
        """`Agent.run`, on the workers. Returns at the end or at a pause. The run goes on if this is cancelled."""
        steps = self._reader._steps(caller, None, run_id, conversation_id)
        return await self._follow(steps, self._reader._start(prompt, tool_choice, allowed))

    async def resume(self, run_id: str, *, caller: Caller | None = None) -> Run[Output]:
        """Wait for the run's next pause or its end. If its workflow failed or was cancelled, start another."""
        return await self._follow(self._reader._stored_steps(run_id, caller, None), None)

    async def start(
        self,
        prompt: Prompt,
        *,
        run_id: str,
        caller: Caller | None = None,
        conversation_id: str | None = None,
        tool_choice: str | Tool[..., Any] = "auto",
        allowed: Iterable[str | Tool[..., Any]] | None = None,
    ) -> WorkflowHandle[Any, str]:
        """`run`, without the wait. The workflow's result is the run's last status, and `resume` gives the run."""
        steps = self._reader._steps(caller, None, run_id or "", conversation_id)
        await admit(steps, self._reader._start(prompt, tool_choice, allowed))
        return await self._client.start_workflow(RunWorkflow.run, _ticket(steps), **self._starting(steps))

    async def approve(self, id: str, *, tenant: str, by: str) -> Operation:
        """`Runtime.approve`, then a signal, so that the run goes on at once."""
        return await self._wake(await self._agent.runtime.approve(id, tenant=tenant, by=by))

    async def deny(self, id: str, *, tenant: str, by: str, reason: str | None = None) -> Operation:
        """`Runtime.deny`, then a signal, so that the run goes on at once."""
        return await self._wake(await self._agent.runtime.deny(id, tenant=tenant, by=by, reason=reason))

    async def _wake(self, operation: Operation) -> Operation:
        try:
            await self._handle(operation.caller, operation.run_id).signal(RunWorkflow.wake, rpc_timeout=SILENCE)
        except RPCError as error:  # the decision stands, and the workflow will find it in the ledger
            if error.status != RPCStatusCode.NOT_FOUND:
                logger.warning("Temporal could not be told of the decision on %s: %s", operation.id, error.status.name)
        return operation

    async def _follow(self, steps: Steps, start: Entry | None) -> Run[Output]:
        if await admit(steps, start):
            return await glance(steps)
        while True:
            standing = await self._next_rest(steps)
            if standing is None or standing["status"] == "moved":
                continue
            # A stopped workflow may have left a tool turn at work, whose results are worth the wait for its lease.
            stopped = standing["status"] == "interrupted" and "failure" not in standing
            run = await (take(steps) if stopped else glance(steps))
            if "failure" in standing:
                raise _error(standing["failure"], run)
            # A decision may have ended the pause before the run could be read.
            moving = run.status == "interrupted" or (run.status == "awaiting_approval" and not run.pending)
            if not (moving and standing["status"] == "awaiting_approval"):
                return run

    async def _next_rest(self, steps: Steps) -> Standing | None:
        """None when the workflow must be asked again."""
        ticket = _ticket(steps)
        starting = WithStartWorkflowOperation(RunWorkflow.run, ticket, **self._starting(steps))
        try:
            standing: Standing = await self._client.execute_update_with_start_workflow(
                "resume", ticket["scopes"], start_workflow_operation=starting
            )
            return standing
        except WorkflowUpdateFailedError:  # the workflow was terminated
            return Standing(status="interrupted")
        except (WorkflowUpdateRPCTimeoutOrCancelledError, RPCError) as error:
            with contextlib.suppress(Exception, asyncio.CancelledError):  # it holds the error too, and would log it
                await starting.workflow_handle()
            if isinstance(cancelled := error.__cause__, asyncio.CancelledError):
                raise cancelled from None  # in any other shape, `asyncio.timeout` and task groups would not know it
            # A workflow takes ten waiters, and one that gave up keeps its place until the run rests.
            if isinstance(error, RPCError) and error.status != RPCStatusCode.RESOURCE_EXHAUSTED:
                raise
        await asyncio.sleep(1)
        return None

    def _starting(self, steps: Steps) -> dict[str, Any]:
        return {
            "id": self._handle(steps.caller, steps.run_id).id,
            "task_queue": self._task_queue,
            "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
        }

    def _handle(self, caller: Caller, run_id: str) -> WorkflowHandle[Any, Any]:
        """A run id is private to its tenant and user, so the workflow's id is made of all three."""
        return self._client.get_workflow_handle(f"{self._task_queue}-{run_digest(caller.tenant, caller.user, run_id)}")

    async def _is_running(self, caller: Caller, run_id: str) -> bool:
        try:
            return (await self._handle(caller, run_id).describe()).status == WorkflowExecutionStatus.RUNNING
        except RPCError as error:
            return error.status != RPCStatusCode.NOT_FOUND  # in doubt, wait and ask again


def _ticket(steps: Steps) -> Ticket:
    caller = steps.caller
    return Ticket(run_id=steps.run_id, tenant=caller.tenant, user=caller.user, scopes=sorted(caller.scopes))


def _error(facts: dict[str, Any], run: Run[Any]) -> Exception:
    known = ", ".join(str(facts[name]) for name in ("type", "status", "code") if facts.get(name))
    message = f"Run {run.id!r} stopped on its worker ({known}), whose log says more. It can be resumed."
    if facts["type"] != ModelError.__name__:
        return RuntimeError(message)
    error = ModelError(message, code=facts["code"], status=facts["status"], request_id=facts["request_id"])
    error.run = run
    return error
