"""One schedule: users, workers and staff act on a bank, with every choice drawn from one seed."""

import asyncio
import contextvars
import itertools
import logging
import random
from collections import Counter

from . import internals
from .background import Background
from .bank import Bank
from .clock import WORKER, VirtualLoop
from .shop import LIMIT_WINDOW, draw_declarations, make_tool
from .staff import Staff
from .users import User
from .wishes import Refund
from .workers import DELIVERY, Unattended, Worker, grant_for

HORIZON = 1800  # Virtual seconds after which a schedule counts as stuck.
QUIET = 15  # Virtual seconds that outlast any stall, handler, outage or lease.
CALM_ROUNDS = 20  # How often users try again once faults have stopped, before a wish counts as unpaid.
_LEDGER_FAULTS = ("Resuming a run raised LedgerError", "Resuming a run raised BusyError")


class World:
    def __init__(self, seed, *, verbose=False):
        self.random = draw = random.Random(seed)
        self.loop = VirtualLoop()
        self.is_calm = False
        """True once faults have stopped."""
        self.quiet_at = float("inf")
        """When all that began while faults lasted has ended."""
        self.is_over = False
        """True once it has ended. Nothing reaches the bank or the ledger after that."""
        self.counts = Counter()
        self.trace = []
        self.errors = []
        self.results = []
        """Every `Result` that was returned to the application."""
        self.after_faults = []
        """The operations as the ledger has them once all is quiet, and a worker or an operator has asked the bank."""
        self.before_reconciling = {}
        """By id, their states before those questions."""
        self._verbose = verbose
        self._weights = {}
        self._numbers = itertools.count(1)

        self.lease = draw.choice([0.5, 1.5, 1.5])
        self.approval_ttl = draw.choice([3, 600, 600])
        self.slots = draw.choice([1, 64, 64, 64])
        self.has_policy = draw.random() < 0.4
        self.declarations = draw_declarations(draw)
        self.limit = self.declarations["refund"].limit
        self.deploy = None
        self.bank = Bank(self)
        self.staff = Staff(self)
        self.background = Background(self) if draw.random() < 0.2 else None
        self.users = [User(self, "acme", "ana")]
        if draw.random() < 0.25:
            self.users.append(User(self, "acme", "bob"))
            self.counts["second user"] += 1
        if draw.random() < 0.08:
            self.users.append(User(self, "globex", "ana"))
            self.counts["second tenant"] += 1
        # A commit that is shared is answered later than it is made.
        self.shares_commits = not any(user.loop.returns_at_commit for user in self.users)
        self.workers = [Worker(self), Worker(self)]
        self.runtimes = []
        """Each worker that has done any work, with its ledger."""

    # Time and chance.

    @property
    def now(self):
        return self.loop.now

    def moment(self):
        return 0.005 + 0.045 * self.random.random()

    def coin(self):
        return self.random.random() < 0.5

    def later(self, seconds, callback, *args):
        """A timer that belongs to no worker."""
        self.loop.call_at(self.now + seconds, callback, *args, context=contextvars.Context())

    def timer(self, seconds):
        future = self.loop.create_future()
        self.later(seconds, lambda: future.done() or future.set_result(None))
        return future

    def meets(self, fault, chance):
        """Each schedule switches some faults off and others up, so that rare ones get to meet each other."""
        if self.is_calm:
            return False
        weight = self._weights.get(fault)
        if weight is None:
            weight = self._weights[fault] = (0, 1, 1, 3)[self.random.getrandbits(2)]
        return self.habit(fault, chance * weight)

    def habit(self, name, chance):
        """Like a fault, but it goes on after faults have stopped."""
        if self.random.random() >= chance:
            return False
        self.note(name)
        return True

    def note(self, event, *details):
        self.counts[event] += 1
        self.log("!", event, *details)

    def log(self, *words):
        if self._verbose:
            worker = getattr(WORKER.get(), "name", "")
            self.trace.append(f"{self.now:9.4f} {worker:4} {' '.join(map(internals.describe, words))}")

    def new_name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    # The application.

    def tools(self, deploy):
        return [make_tool(declared, deploy) for declared in self.declarations.values()]

    def wish_behind(self, caller, arguments):
        [user] = [user for user in self.users if user.caller == caller]
        return user.wishes[arguments["order_id"], arguments.get("item", "address")]

    def meets_lasting_fault(self, wish):
        """Whether something other than callwarden stands in the way of a wish for good."""
        if not isinstance(wish, Refund):
            return False
        tool = self.declarations[wish.tool]
        is_past_limit = self._has_no_room_for(wish)
        if is_past_limit and self.limit.then == "refuse":
            return True
        is_denied = wish.obstacle == "denied" and (is_past_limit or tool.needs_approval(wish.cents))
        if is_denied or wish.obstacle in ("forbidden", "declined"):
            return True
        # A key declares that the tenant pays once for an item, whoever asks.
        return tool.identity == "key" and any(
            effect.tool is tool and _is_rival(effect.wish, wish) for effect in self.bank.standing()
        )

    def _has_no_room_for(self, wish):
        """Whether one more payment would pass the limit, by the bank's book. A rolling window makes room in time."""
        limit = self.limit
        if limit is None or limit.within is not None or len(self.bank.standing(wish)) >= wish.times:
            return False
        payments = [effect for effect in self.bank.standing() if self.share_a_total(effect.wish, wish)]
        amounts = [*(payment.arguments["cents"] for payment in payments), wish.cents]
        return self.total_of(amounts) > limit.at_most

    def share_a_total(self, one, other):
        """Whether the limit counts these two wishes together."""
        are_payments = isinstance(one, Refund) and isinstance(other, Refund)
        is_same = {"user": one.user is other.user, "resource": one.order == other.order, "tenant": True}
        return are_payments and one.user.caller.tenant == other.user.caller.tenant and is_same[self.limit.per]

    def total_of(self, amounts):
        return sum(amounts) if self.limit.of else len(amounts)

    async def authorize(self, ctx, args):
        is_granted = self.wish_behind(ctx.caller, args).obstacle != "forbidden"
        is_granted = is_granted and not self.meets("refused authorization", 0.03)
        has_failed = self.meets("failed authorization", 0.02)
        delivery, grant = DELIVERY.get(), grant_for(ctx, args)
        # One pass can ask twice about one attempt: for its operation, and for its run. Either grant covers it.
        was_granted = delivery.loop is Unattended and delivery.grants.get(grant, False)
        delivery.grants[grant] = was_granted or (is_granted and not has_failed)
        if has_failed:
            raise ConnectionResetError
        return is_granted

    def replace(self, worker):
        if worker in self.workers:
            self.workers[self.workers.index(worker)] = Worker(self)

    def start_deploy(self, deploy):
        """Old workers finish what they have begun. Some of them go on taking work for a while."""
        self.note(f"deploy: {deploy}")
        self.deploy = deploy
        for worker in self.workers:
            self.later(self.random.choice([0, 0, 3]) * self.random.random(), self.replace, worker)

    # The schedule.

    def run(self):
        self.loop.set_exception_handler(lambda _, context: self.errors.append(repr(context)))
        with internals.simulated(self, _ask_model, _ErrorWatcher(self.errors)):
            self.later(HORIZON, self.loop.stop)
            try:
                self.loop.run_until_complete(self._play())
            except Exception as error:
                self.errors.append(f"the schedule ended with {error!r}")
            self._note_what_was_kept()
            self._close()
        return self

    async def _play(self):
        self.log("lease", self.lease, "slots", self.slots, "approval_ttl", self.approval_ttl, "policy", self.has_policy)
        for declared in self.declarations.values():
            self.log(declared)
        for user in self.users:
            self.log(user.name, user.style, "conversation", user.conversation_id)
            self.counts[f"loop: {user.style}"] += 1
        self.log(self.limit, "slow bank", self.bank.is_slow, "worker", self.background is not None)
        most_steps = 4 if len(self.users) == 1 else 2
        await asyncio.gather(*(user.act(self.random.randint(most_steps // 2, most_steps)) for user in self.users))
        await self._wait_for_tasks()

        self.log("faults stop")
        self.is_calm = True
        self.quiet_at = self.now + QUIET
        await asyncio.sleep(QUIET)
        operations = await self.staff.list_operations()
        self.before_reconciling = {operation.id: operation.state for operation in self.staff.operations.values()}
        if self.background is not None:
            self.after_faults = operations = await self.background.catch_up()
        else:
            for operation in operations:
                is_open = operation.state in ("unknown", "accepted")
                self.after_faults.append(await self.staff.reconcile(operation) if is_open else operation)
        await self._finish(needs_staff=any(each.state in ("unknown", "awaiting_approval") for each in operations))

    async def _finish(self, needs_staff):
        deliveries_before = len(self.results)
        await self._let_users_go_on(needs_staff)
        if await self._may_wait_for_abandoned_request():
            self.note("waited for a request to lapse")
            await asyncio.sleep(self.approval_ttl)
            await self._let_users_go_on(needs_staff=True)
        if self.habit("prune at the end", 0.03):
            await self.staff.prune()
        for user in self.users:
            if self.coin():
                await user.redeliver_one()
        if any(user.notices_that_an_older_run_moved_them() for user in self.users):
            await self._let_users_go_on(needs_staff=True)
        await asyncio.sleep(QUIET)
        if len(self.results) > deliveries_before:
            await self.staff.list_operations()

    async def _let_users_go_on(self, needs_staff):
        for _ in range(CALM_ROUNDS):
            if needs_staff:
                await self.staff.visit()
            if not any([await user.go_on() for user in self.users]):
                break
            needs_staff = any(run.status == "paused" for user in self.users for run in user.runs.values())
            # Users give a limit's window time to move on, and a slow bank time to finish.
            await asyncio.sleep(0.2 if needs_staff else LIMIT_WINDOW)

    async def _may_wait_for_abandoned_request(self):
        """No run comes back for a request whose commit got no answer. It keeps its key until it lapses."""
        if not self.counts["ledger error after a commit"] or not any(user.unfulfilled() for user in self.users):
            return False
        return any(operation.state == "approved" for operation in await self.staff.list_operations())

    async def _wait_for_tasks(self):
        for user in self.users:
            while user.tasks:
                await user.tasks.pop()

    def _note_what_was_kept(self):
        for worker, ledger in self.runtimes:
            if not worker.dead and (ledger.busy or internals.free_slots(worker.runtime) != self.slots):
                self.errors.append(f"{worker.name} has kept a lease or a slot")

    def _close(self):
        """Let the dead workers' tasks unwind, so that nothing is left to the garbage collector."""
        self.is_calm, self.is_over, self._verbose = True, True, False
        errors = list(self.errors)
        if self.counts["kill"] or errors:
            for task in asyncio.all_tasks(self.loop):
                task.cancel()
            for worker, _ in self.runtimes:
                self.loop.thaw(worker)
            self.later(QUIET, self.loop.stop)
            self.loop.run_forever()
        self.errors[:] = errors
        self.loop.close()


def _is_rival(other, wish):
    """Whether another user of the same tenant wants the same item paid."""
    is_same_item = (other.user.caller.tenant, other.order, other.item) == (
        wish.user.caller.tenant,
        wish.order,
        wish.item,
    )
    return is_same_item and other.user is not wish.user


async def _ask_model(history):
    text = next(item["content"] for item in history if item["role"] == "user")
    [user] = [user for user in DELIVERY.get().world.users if text in user.messages]
    return await user.loop.ask_model(history)


class _ErrorWatcher(logging.Handler):
    """The runtime turns its own exceptions into results, and only its log shows that there was one."""

    def __init__(self, errors):
        super().__init__(logging.WARNING)
        self._errors = errors

    def emit(self, record):
        message = record.getMessage()
        is_crash = message.startswith(("Handling a call", "Resuming a run", "The worker raised"))
        if is_crash and not message.startswith(_LEDGER_FAULTS):
            self._errors.append(message)
