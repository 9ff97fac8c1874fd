"""A run as a Temporal workflow. It holds ids and statuses alone: the run itself stays in the ledger.

Running workflows are replayed against this code. Its names, its payloads and the order of its commands are a stored
format: change the order only behind `workflow.patched`, and keep the recorded histories of the tests replaying.
"""

import asyncio
from datetime import timedelta
from typing import Any, NotRequired, TypedDict

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

MODEL_TURN, TOOL_TURN, DECISION = "callwarden.model_turn", "callwarden.tool_turn", "callwarden.decision"
SILENCE = timedelta(seconds=10)  # without a heartbeat, after which a worker counts as dead

_TURN: dict[str, Any] = {
    "heartbeat_timeout": SILENCE,
    "start_to_close_timeout": timedelta(days=1),  # the agent and its tools have their own limits
    "retry_policy": RetryPolicy(maximum_interval=SILENCE),
}


class Ticket(TypedDict):
    """Which run, and on whose behalf."""

    run_id: str
    tenant: str
    user: str | None
    scopes: list[str]


class Standing(TypedDict):
    """Where a run stands: its own status, or "moved" when it goes on in a new history."""

    status: str
    pending: NotRequired[list[str]]
    """The operations that keep it waiting."""
    failure: NotRequired[dict[str, Any]]


# The sandbox would import all of callwarden again for each run, to guard code that does no I/O.
@workflow.defn(name="callwarden.run", sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self._woken = False
        self._rest: Standing | None = None
        """Set while the run is paused, and once this history is over."""
        self._over = False

    @workflow.signal(name="wake")
    def wake(self) -> None:
        """Something was decided. The ledger says what, so no signal can approve anything."""
        self._woken = True

    @workflow.update(name="resume")
    async def resume(self, scopes: list[str]) -> Standing:
        """Go on with the caller's present scopes, and answer at the next pause or at the end."""
        self._ticket["scopes"], self._woken = scopes, True
        await workflow.wait_condition(lambda: self._over or (self._rest is not None and not self._woken))
        assert self._rest is not None
        return self._rest

    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        try:
            standing = await self._take_turns()
        except (ActivityError, asyncio.CancelledError) as error:
            standing = Standing(status="interrupted")
            if isinstance(cause := error.__cause__, ApplicationError) and cause.details:
                standing["failure"] = cause.details[0]
            await self._leave(standing)
            raise
        await self._leave(standing)
        if standing["status"] == "moved":
            workflow.continue_as_new(self._ticket)
        return standing["status"]

    async def _take_turns(self) -> Standing:
        """Each activity does nothing unless its turn is the next in the ledger, so a history can begin anywhere."""
        turn = MODEL_TURN
        while not workflow.info().is_continue_as_new_suggested():
            self._woken, self._rest = False, None
            standing: Standing = await workflow.execute_activity(turn, self._ticket, **_TURN)
            if standing["status"] not in ("interrupted", "awaiting_approval"):
                return standing
            if turn == TOOL_TURN and standing["status"] == "awaiting_approval":
                await self._pause(standing)
            else:
                turn = TOOL_TURN if turn == MODEL_TURN else MODEL_TURN
        return Standing(status="moved")

    async def _pause(self, standing: Standing) -> None:
        """Wait to be woken, or for the ledger to change. The looks at it are retries, which add no event."""
        if self._woken:
            return
        self._rest = standing
        decision = workflow.start_activity(
            DECISION,
            args=[self._ticket["tenant"], standing["pending"]],
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=_TURN["retry_policy"],
        )
        decision.add_done_callback(lambda done: done.cancelled() or done.exception())
        await workflow.wait_condition(lambda: self._woken or decision.done())
        decision.cancel()

    async def _leave(self, standing: Standing) -> None:
        self._rest, self._over = standing, True
        await workflow.wait_condition(workflow.all_handlers_finished)
