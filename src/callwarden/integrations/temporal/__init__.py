"""An agent on Temporal: a run is a workflow, and each turn is an activity. Needs the `temporal` extra.

The application stores the prompt in the ledger, starts the run's workflow, and waits for it to pause or end. Workers
take the turns. The application then reads the run from the ledger, so no prompt, argument or result passes through
Temporal.
"""

# ruff: noqa: E402 (the extra is checked before it is imported)

from callwarden.integrations._extras import require

require("temporal", "temporalio")

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Mapping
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

from callwarden._internals import AgentView, RuntimeView
from callwarden.agent._agent import Agent
from callwarden.agent._entries import Entry
from callwarden.agent._options import Prompt
from callwarden.agent._run import ModelError, Output, Run
from callwarden.agent._steps import Steps
from callwarden.integrations.temporal._activities import HEARTBEAT_SECONDS, Activities
from callwarden.integrations.temporal._runs import read_run_now, read_run_under_lease, store_prompt
from callwarden.integrations.temporal._workflow import HEARTBEAT_TIMEOUT, Progress, RunReference, RunWorkflow
from callwarden.ledger._digests import run_digest
from callwarden.ledger._operation import Operation
from callwarden.runtime._events import logger
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._tool import Tool

__all__ = ["TemporalAgent"]


class TemporalAgent(Generic[Output]):
    """Runs an agent on Temporal's workers. The application and each worker make one with the same arguments.

    Args:
        agent: Its ledger holds the runs, so every process must reach that ledger.
        client: A connected `temporalio.client.Client`.
        task_queue: One for each agent.

    Raises:
        DefinitionError: An argument is of the wrong kind, or the agent's runtime has no ledger that can be shared.
    """

    def __init__(self, agent: Agent[Output], *, client: Client, task_queue: str) -> None:
        if not isinstance(agent, Agent):
            raise DefinitionError(f"TemporalAgent: agent is a {type(agent).__name__}; give an Agent.")
        if not isinstance(client, Client):
            raise DefinitionError("TemporalAgent: give client=await temporalio.client.Client.connect(...).")
        if not (isinstance(task_queue, str) and task_queue.strip()):
            raise DefinitionError(f"TemporalAgent: task_queue is {task_queue!r}; give a name.")
        address = RuntimeView(agent.runtime).ledger_address
        if address is None or address.kind == "memory":
            raise DefinitionError("TemporalAgent: workers share runs through the ledger; give the Runtime a real one.")
        self._agent = agent
        self._client = client
        self._task_queue = task_queue
        self._reader = AgentView(_for_reading(agent))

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
            deps: Called with the caller before each turn, and awaited if need be; its value is `ctx.deps`.
            retry: For a turn that fails in a way that may pass, on top of the agent's own `retry`. A longer wait that
                the model's server asks for is kept.
            poll: Seconds between looks at the ledger while a run awaits approval.
            **options: For `temporalio.worker.Worker`, such as `max_concurrent_activities`.

        Raises:
            DefinitionError: An argument cannot be used.
        """
        if not (deps is None or callable(deps)):
            raise DefinitionError("worker: deps is a function of the caller, as in deps=lambda caller: shop.")
        if not isinstance(retry, Retry):
            raise DefinitionError(f"worker: retry is {retry!r}; give a Retry, such as Retry(attempts=1) for none.")
        check_seconds("worker: poll", poll)
        activities = Activities(agent=self._agent, deps=deps, retry=retry, poll=poll, is_running=self._is_running)
        options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=HEARTBEAT_SECONDS))
        return Worker(
            self._client,
            task_queue=self._task_queue,
            workflows=[RunWorkflow],
            activities=[activities.model_turn, activities.tool_turn, activities.decision],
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
        locale: str | None = None,
    ) -> Run[Output]:
        """`Agent.run`, on the workers. Returns at the end or at a pause. The run goes on if this is cancelled.

        Raises:
            ModelError: The workflow failed because of the model's API.
            RuntimeError: It failed for another cause, which is in the worker's log.
        """
        steps = self._reader.steps(caller, None, run_id, conversation_id)
        return await self._wait_for_run(steps, self._reader.start_entry(prompt, tool_choice, allowed, locale))

    async def resume(self, run_id: str, *, caller: Caller | None = None) -> Run[Output]:
        """Wait for the run's next pause or its end. If its workflow failed or was cancelled, start another.

        It raises as `run` does, and `LookupError` if this tenant and user have no such run.
        """
        return await self._wait_for_run(self._reader.stored_steps(run_id, caller, None), None)

    async def start(
        self,
        prompt: Prompt,
        *,
        run_id: str,
        caller: Caller | None = None,
        conversation_id: str | None = None,
        tool_choice: str | Tool[..., Any] = "auto",
        allowed: Iterable[str | Tool[..., Any]] | None = None,
        locale: str | None = None,
    ) -> WorkflowHandle[Any, str]:
        """`run`, without the wait. The workflow's result is the run's last status, and `resume` gives the run."""
        # None would get a random id, which the caller could never resume. An empty id is refused.
        steps = self._reader.steps(caller, None, run_id or "", conversation_id)
        await store_prompt(steps, self._reader.start_entry(prompt, tool_choice, allowed, locale))
        return await self._client.start_workflow(RunWorkflow.run, _reference_to(steps), **self._start_options(steps))

    async def approve(
        self, id: str, *, tenant: str, by: str, arguments: Mapping[str, Any] | None = None, deps: Any = None
    ) -> Operation:
        """`Runtime.approve`, then a signal, so that the run goes on at once."""
        approved = await self._agent.runtime.approve(id, tenant=tenant, by=by, arguments=arguments, deps=deps)
        return await self._wake(approved)

    async def deny(self, id: str, *, tenant: str, by: str, reason: str | None = None) -> Operation:
        """`Runtime.deny`, then a signal, so that the run goes on at once."""
        return await self._wake(await self._agent.runtime.deny(id, tenant=tenant, by=by, reason=reason))

    async def _wake(self, operation: Operation) -> Operation:
        """Signal the operation's workflow. If that fails, the workflow finds the decision when it next polls."""
        handle = self._handle(operation.caller, operation.run_id)
        try:
            await handle.signal(RunWorkflow.wake, rpc_timeout=HEARTBEAT_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                logger.warning("Temporal could not be told of the decision on %s: %s", operation.id, error.status.name)
        return operation

    async def _wait_for_run(self, steps: Steps, start: Entry | None) -> Run[Output]:
        """Make sure that the run has a workflow, and give the run at its next pause or at its end."""
        has_ended = await store_prompt(steps, start)
        if has_ended:
            return await read_run_now(steps)
        decided: list[str] | None = None
        while True:
            progress = await self._ask_workflow(steps)
            if progress is None or progress["status"] == "moved":
                continue
            if "failure" in progress:
                raise _worker_error(progress["failure"], await read_run_now(steps))
            if progress["status"] == "interrupted":
                # The workflow was cancelled. A tool turn may still be finishing, and the lease waits for its results.
                return await read_run_under_lease(steps)
            run = await read_run_now(steps)
            if progress["status"] != "awaiting_approval":
                return run

            # A decision may have come between the workflow's answer and our reading of the run.
            if run.status == "interrupted":
                continue
            if run.status != "awaiting_approval" or run.pending:
                return run
            # Nothing waits for a person, so the workflow is asked once more. If it then pauses for the same operations,
            # they are approved and cannot start yet, as when they are held. It will try them again by itself.
            if progress["pending"] == decided:
                return run
            decided = progress["pending"]

    async def _ask_workflow(self, steps: Steps) -> Progress | None:
        """Start the workflow unless it is running, and wait until it pauses or ends. None if it must be asked again."""
        reference = _reference_to(steps)
        start = WithStartWorkflowOperation(RunWorkflow.run, reference, **self._start_options(steps))
        try:
            progress: Progress = await self._client.execute_update_with_start_workflow(
                "resume", reference["scopes"], start_workflow_operation=start
            )
            return progress
        except WorkflowUpdateFailedError:  # The workflow was terminated.
            return Progress(status="interrupted")
        except (WorkflowUpdateRPCTimeoutOrCancelledError, RPCError) as error:
            # The start holds the same error, and asyncio would log it if nobody read it there.
            with contextlib.suppress(Exception, asyncio.CancelledError):
                await start.workflow_handle()
            if isinstance(error.__cause__, asyncio.CancelledError):
                # Temporal wraps a cancellation, but `asyncio.timeout` and task groups know it only unwrapped.
                raise error.__cause__ from None
            # A workflow takes ten updates at a time, and one whose sender gave up keeps its place until it is answered.
            if isinstance(error, RPCError) and error.status != RPCStatusCode.RESOURCE_EXHAUSTED:
                raise
        await asyncio.sleep(1)
        return None

    def _start_options(self, steps: Steps) -> dict[str, Any]:
        return {
            "id": self._handle(steps.caller, steps.run_id).id,
            "task_queue": self._task_queue,
            "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
        }

    def _handle(self, caller: Caller, run_id: str) -> WorkflowHandle[Any, Any]:
        """A run id is private to its tenant and user, so the workflow's id is made of all three."""
        return self._client.get_workflow_handle(f"{self._task_queue}-{run_digest(caller.tenant, caller.user, run_id)}")

    async def _is_running(self, caller: Caller, run_id: str) -> bool:
        """Whether the run's workflow is running. True if Temporal cannot say, so that we wait and ask again."""
        try:
            description = await self._handle(caller, run_id).describe()
        except RPCError as error:
            return error.status != RPCStatusCode.NOT_FOUND
        return description.status == WorkflowExecutionStatus.RUNNING


def _for_reading(agent: Agent[Output]) -> Agent[Output]:
    """The agent as the application uses it. Only workers have the deps that `authorize` needs, so here it says no."""
    runtime = RuntimeView(agent.runtime)
    if not runtime.has_authorize:
        return agent
    return AgentView(agent).copy_with(runtime=runtime.copy_with(authorize=lambda ctx, args: False))


def _reference_to(steps: Steps) -> RunReference:
    caller = steps.caller
    return RunReference(run_id=steps.run_id, tenant=caller.tenant, user=caller.user, scopes=sorted(caller.scopes))


def _worker_error(facts: dict[str, Any], run: Run[Any]) -> Exception:
    """The error to raise in the application, from the type and codes of the one that stopped the run on its worker."""
    known = ", ".join(str(facts[name]) for name in ("type", "status", "code") if facts.get(name))
    message = f"Run {run.id!r} stopped on its worker ({known}), whose log says more. It can be resumed."
    if facts["type"] != ModelError.__name__:
        return RuntimeError(message)
    error = ModelError(message, code=facts["code"], status=facts["status"], request_id=facts["request_id"])
    error.run = run
    return error
