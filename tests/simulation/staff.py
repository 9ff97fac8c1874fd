"""Approvers and operators. They may act at any moment, but never say what the bank's book does not."""

from concurrent.futures import Future
from functools import cached_property

from callwarden import Accepted, Agent, Rejected, Runtime

from .internals import SimulatedLedger, changes_so_far, fulfil, outcome_of, times_of_undelivered_notices
from .shop import DEPLOYS

_WITHOUT_EFFECT = ("failed", "denied", "expired")


class InstantConnection:
    """It takes no time, so that what the staff saw at the bank is still true when they record it."""

    def start(self, transaction):
        future = Future()
        fulfil(future, *outcome_of(transaction))
        return future

    def transact(self, transaction, *, write):
        return transaction()


class Staff:
    def __init__(self, world):
        self._world = world
        self._zeal = world.random.choice([0.1, 0.4, 0.8])
        self.approved = {}
        """By operation id, the time of its approval and the arguments that were approved."""
        self._approved_for = {}
        """By wish, the operations that were approved since the user last asked for one more payment."""
        self.operations = {}
        """By id, each operation as it was last listed. `prune` may have deleted it since."""
        self._last_list = []
        self._changes_at_last_list = None

    @cached_property
    def _runtime(self):
        world = self._world
        ledger = SimulatedLedger(InstantConnection(), lease=world.lease, shares_commits=False)
        return Runtime(world.tools(None), ledger=ledger, approval_ttl=world.approval_ttl)

    async def list_operations(self):
        # Lists take a tenth of a schedule's time, so one is used again if it cannot have changed.
        can_lapse = any(each.state in ("running", "awaiting_approval", "approved") for each in self._last_list)
        if can_lapse or self._changes_at_last_list != changes_so_far():
            self._changes_at_last_list = changes_so_far()
            self._last_list = await self._runtime.operations(all_tenants=True)
            self.operations.update((operation.id, operation) for operation in self._last_list)
        return self._last_list

    async def list_runs(self, user):
        agent = Agent(self._runtime, model="scripted", api="chat", check_answer=False)
        return await agent.runs(tenant=user.caller.tenant, user=user.caller.user)

    async def may_step_in(self):
        world = self._world
        if world.deploy is None and world.meets("deploy", 0.1):
            # A resource's name also names its total, so a new name begins a new total.
            keeps_names = world.limit is not None and world.limit.per == "resource"
            deploys = [each for each in DEPLOYS if not (keeps_names and each == "renamed resource")]
            world.start_deploy(world.random.choice(deploys))
        is_waited_for = any(run.status == "paused" for user in world.users for run in user.runs.values())
        if world.random.random() < (0.6 if is_waited_for else self._zeal / 2):
            await self.visit()
        if world.meets("prune", 0.03):
            await self.prune()
        if world.background is not None and world.coin():
            world.background.start_pass()

    async def visit(self):
        for operation in await self.list_operations():
            if operation.state == "awaiting_approval":
                await self._review(operation)
            elif operation.state == "unknown":
                await self._investigate(operation)

    # Approving.

    async def _review(self, operation):
        world = self._world
        wish = world.wish_behind(operation.caller, operation.arguments)
        approved = self._approved_for.setdefault(wish, [])
        for id in approved:
            # Once faults have stopped, the approver takes back an earlier approval that no run has come back for.
            if world.is_calm and self.operations[id].state == "approved" and self.approved[id][0] < world.now:
                await self._decide("deny", self.operations[id])
        is_approved_already = any(self.operations[id].state not in _WITHOUT_EFFECT for id in approved)
        if wish.obstacle == "denied" or world.meets("denial", 0.1) or (is_approved_already and world.is_calm):
            await self._decide("deny", operation)
        elif not is_approved_already and await self._decide("approve", operation):
            approved.append(operation.id)
            self.approved[operation.id] = (world.now, operation.arguments)

    async def allow_again(self, wish):
        """The user knows of the first payment, and wants a second."""
        self._approved_for[wish] = [
            id for id in self._approved_for.get(wish, []) if not self._world.bank.effects_of(id)
        ]
        await self.release_key(wish)

    async def release_key(self, wish):
        """If the wish is wanted twice, free the key of its first payment."""
        for first in self._world.bank.standing(wish)[:1]:
            if first.tool.identity == "key" and wish.times == 2:
                await self.list_operations()
                await self._decide("release", self.operations[first.operation_id])

    # Settling doubts.

    async def _investigate(self, operation):
        world = self._world
        if world.is_calm or world.coin():
            await self._resolve(operation)
        else:
            await self.reconcile(operation)

    async def reconcile(self, operation):
        self._world.note("operator: reconcile")
        reconciled = await self._runtime.reconcile(operation.id, tenant=operation.caller.tenant, deps=self._world.bank)
        self.operations[operation.id] = reconciled
        return reconciled

    async def _resolve(self, operation):
        bank = self._world.bank
        answer = bank.answer_for(operation.id)
        if isinstance(answer, Rejected):
            await self._runtime.complete(operation.id, tenant=operation.caller.tenant, result=answer)
        elif isinstance(answer, Accepted):
            return  # The operator waits for the bank's last word.
        elif answer is not None or not bank.may_still_apply(operation.id):
            await self._decide("resolve", operation, happened=answer is not None, result=answer)

    async def _decide(self, action, operation, **details):
        decide = getattr(self._runtime, action)
        try:
            decided = await decide(operation.id, tenant=operation.caller.tenant, by="staff", **details)
        except (ValueError, LookupError):  # It has moved on since the list was read.
            return False
        self.operations[operation.id] = decided
        self._world.note(f"operator: {action}", operation.id, details)
        return True

    # Pruning.

    async def prune(self):
        """Prune with the shortest age that is allowed: just longer than finished runs can still come back."""
        world = self._world
        operations = await self.list_operations()
        waiting = {operation.id for operation in operations if operation.state in ("awaiting_approval", "approved")}
        wishes = [wish for user in world.users for wish in user.wishes.values()]
        still_needed = [wish.first_asked for wish in wishes if _may_come_back(wish, waiting)]
        still_needed += [effect.wish.first_asked for effect in world.bank.book.values() if _has_news(effect, world.now)]
        if world.background is not None:
            still_needed += times_of_undelivered_notices()
        cutoff = min(still_needed, default=world.now) - 0.001
        for wish in wishes:
            if wish.first_asked < cutoff:
                for run in wish.user.runs_about(wish):
                    run.may_be_redelivered = False
        deleted = await self._runtime.prune(older_than=world.now - cutoff, all_tenants=True)
        world.log("pruned up to", cutoff, deleted)
        world.counts["operations pruned"] += deleted.operations


def _has_news(effect, now):
    """Whether the bank has yet to end this payment, or to say how it ended."""
    return effect.webhooks_due > 0 or now < min(effect.paid, effect.rejected)


def _may_come_back(wish, waiting):
    """Whether a run about this wish, which the ledger may take for finished, can still be delivered or retried."""

    def is_visibly_unfinished(run):
        return run.is_stored_as_unfinished or (run.status == "paused" and not waiting.isdisjoint(run.waits_for))

    others = [run for run in wish.user.runs_about(wish) if not is_visibly_unfinished(run)]
    if wish.user.is_content_with(wish):
        return any(run.status != "finished" or run.tasks for run in others)
    return bool(others)
