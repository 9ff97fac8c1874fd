"""`callwarden.Worker`, in the schedules that have one: its passes, and what it must get done without anybody's help."""

import asyncio

from .workers import Delivery, Unattended

LAST_PASSES = 3  # Once faults have stopped. One pass can make work for the next.
LONGEST_BACKOFF = 100  # Virtual seconds that outlast every wait that a worker can have chosen in a schedule.
_ANNOUNCED = ("awaiting_approval", "denied", "unknown")


class Background:
    def __init__(self, world):
        self._world = world
        self._notices = set()
        """The type and the operation id of each notice that was received."""
        self.left_undone = []

    def start_pass(self):
        """Any process may make one at any time, also while another is making one."""
        world = self._world
        world.note("worker pass")

        async def work(delivery):
            await delivery.worker.background_worker.run_once()

        return Delivery(world, world.random.choice(world.workers), Unattended, work).over

    async def on_notice(self, notice):
        world = self._world
        if world.meets("refused notice", 0.15):
            raise ConnectionResetError
        operation_id = notice.operation and notice.operation.id
        world.note(f"notice: {notice.type}", operation_id)
        self._notices.add((notice.type, operation_id))

    async def catch_up(self):
        """Make passes while the users and the staff do nothing. Gives the operations as they then stand."""
        for _ in range(LAST_PASSES):
            await asyncio.sleep(LONGEST_BACKOFF)
            await self.start_pass()
            await asyncio.sleep(0.5)  # A slow bank finishes what this pass has sent.
            operations = await self._world.staff.list_operations()
            self.left_undone = [*self._unannounced(operations), *await self._unfinished_runs(operations)]
            if not self.left_undone:
                break
        return operations

    def _unannounced(self, operations):
        for operation in operations:
            if operation.state in _ANNOUNCED and (f"operation.{operation.state}", operation.id) not in self._notices:
                yield f"no notice said that {operation.id} is {operation.state}"

    async def _unfinished_runs(self, operations):
        """A run may wait for a person. One that never began, was stopped or met an error is the application's."""
        is_operator_needed = any(operation.state == "unknown" for operation in operations)
        found = []
        for user in self._world.users:
            if user.style != "agent" or all(run.status == "finished" for run in user.runs.values()):
                continue
            for stored in await self._world.staff.list_runs(user):
                is_approver_needed = any(operation.state == "awaiting_approval" for operation in stored.pending)
                is_waiting = stored.status == "awaiting_approval" and (is_approver_needed or is_operator_needed)
                run = user.runs[stored.id]
                was_left = not run.has_reached_model or any(delivery.was_given_up for delivery in run.deliveries)
                if stored.status != "completed" and not is_waiting and not was_left:
                    found.append(f"{user.name}'s {stored.id} stays {stored.status}")
        return found
