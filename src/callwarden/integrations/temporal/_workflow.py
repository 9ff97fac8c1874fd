"""A run as a Temporal workflow. The workflow holds only ids and statuses: the run itself stays in the ledger.

The workflow alternates two activities, one that asks the model and one that executes the model's calls, until the run
ends. When a call has to wait for approval, it waits for a signal, or for a third activity to find a decision in the
ledger, and then executes the calls again. The application waits for a pause or for the end with the update "resume".

Temporal replays running workflows against this code. So its names, its payloads and the order of its commands are a
stored format: change the order only behind `workflow.patched`, and keep the tests' recorded histories replaying.
"""

import asyncio
from datetime import timedelta
from typing import Any, NotRequired

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

# Before Python 3.12, Temporal's pydantic converter refuses the `TypedDict` of the standard library.
from typing_extensions import TypedDict

MODEL_TURN = "callwarden.model_turn"
TOOL_TURN = "callwarden.tool_turn"
DECISION = "callwarden.decision"

HEARTBEAT_TIMEOUT = timedelta(seconds=10)  # A worker that sends no heartbeat for this long counts as dead.

_RETRY_POLICY = RetryPolicy(maximum_interval=HEARTBEAT_TIMEOUT)  # An activity can ask for a delay of its own.
_TURN_TIMEOUT = timedelta(days=1)  # Temporal requires one. The agent and its tools have their own, shorter limits.


class RunReference(TypedDict):
    """Which run the workflow drives, and for which caller."""

    run_id: str
    tenant: str
    user: str | None
    scopes: list[str]


class Progress(TypedDict):
    """Where a run stands after an activity."""

    status: str
    """The run's own status, which is "interrupted" between two turns. Or "moved", if it goes on in a new history."""
    pending: NotRequired[list[str]]
    """The ids of the operations that it waits for."""
    failure: NotRequired[dict[str, Any]]
    """The type and codes of the error that stopped it."""


# The sandbox would import all of callwarden again for each run, to guard code that does no I/O.
@workflow.defn(name="callwarden.run", sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, reference: RunReference) -> None:
        self._reference = reference
        self._is_woken = False
        """Whether a signal or an update has come since the last activity began."""
        self._stopped_at: Progress | None = None
        """Set while the run is paused, and once this history has ended."""
        self._has_ended = False

    @workflow.signal(name="wake")
    def wake(self) -> None:
        """Something was decided. Only the ledger says what, so a signal cannot approve anything."""
        self._is_woken = True

    @workflow.update(name="resume")
    async def resume(self, scopes: list[str]) -> Progress:
        """Go on with the caller's present scopes, and answer at the next pause or at the end."""
        self._reference["scopes"] = scopes
        self._is_woken = True
        await workflow.wait_condition(lambda: self._has_ended or (self._stopped_at is not None and not self._is_woken))
        assert self._stopped_at is not None
        return self._stopped_at

    @workflow.run
    async def run(self, reference: RunReference) -> str:
        try:
            progress = await self._take_turns()
        except (ActivityError, asyncio.CancelledError) as error:
            progress = Progress(status="interrupted")
            cause = error.__cause__
            if isinstance(cause, ApplicationError) and cause.details:
                progress["failure"] = cause.details[0]
            await self._answer_updates(progress)
            raise
        await self._answer_updates(progress)
        if progress["status"] == "moved":
            workflow.continue_as_new(self._reference)
        return progress["status"]

    async def _take_turns(self) -> Progress:
        # An activity does nothing unless its kind of turn is the run's next, so a history can always begin with this.
        activity = MODEL_TURN
        while not workflow.info().is_continue_as_new_suggested():
            self._is_woken = False
            self._stopped_at = None
            progress: Progress = await workflow.execute_activity(
                activity,
                self._reference,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                start_to_close_timeout=_TURN_TIMEOUT,
                retry_policy=_RETRY_POLICY,
            )
            if progress["status"] not in ("interrupted", "awaiting_approval"):
                return progress
            if activity == TOOL_TURN and progress["status"] == "awaiting_approval":
                await self._pause(progress)
            else:
                activity = TOOL_TURN if activity == MODEL_TURN else MODEL_TURN
        return Progress(status="moved")

    async def _pause(self, progress: Progress) -> None:
        """Wait to be woken, or for a decision in the ledger.

        The activity polls the ledger by failing and being retried, because retries add no event to the history.
        """
        if self._is_woken:
            return
        self._stopped_at = progress
        decision = workflow.start_activity(
            DECISION,
            args=[self._reference["tenant"], progress["pending"]],
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=_RETRY_POLICY,
        )
        # Its outcome does not matter, but asyncio logs an exception that nobody has read.
        decision.add_done_callback(lambda done: done.cancelled() or done.exception())
        await workflow.wait_condition(lambda: self._is_woken or decision.done())
        decision.cancel()

    async def _answer_updates(self, progress: Progress) -> None:
        """Let every waiting "resume" return before this history ends."""
        self._stopped_at = progress
        self._has_ended = True
        await workflow.wait_condition(workflow.all_handlers_finished)
