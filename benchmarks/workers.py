"""Races worker processes on one PostgreSQL, kills them, crashes the server, and counts a bank's payments.

    python benchmarks/workers.py

Starts its own server, which needs PostgreSQL's programs (`pg_config`), and fills the tables of
docs/reference/deployment.md.
Exits with 1 if a payment was doubled or lost.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import logging
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from callwarden import Call, Caller, Context, LedgerError, Runtime, Write, tool

PAGE = Path(__file__).parent.parent / "docs/reference/deployment.md"
CALLER = Caller(tenant="acme", user="ana")
IN_FLIGHT = 8  # deliveries that one worker handles at once
LEASE = 5  # seconds, and `settle` too. A worker that stalls in mid-send for their sum can pay twice
LATENCY = 0.005  # seconds on the way to the bank, and again on the way back


class Payment(NamedTuple):
    order: int
    reference: str
    attempt: int
    at: float


class Bank:
    """A file that only grows. It knows nothing of the ledger, and pays as often as it is asked."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def pay(self, order, reference, attempt):
        with self.path.open("a") as file:  # one short append, which a kill cannot split
            file.write(json.dumps(Payment(order, reference, attempt, time.time())) + "\n")

    def has(self, reference):
        return reference in self.path.read_text()

    def payments(self):
        """By order."""
        paid = defaultdict(list)
        for line in self.path.read_text().splitlines():
            payment = Payment(*json.loads(line))
            paid[payment.order].append(payment)
        return dict(paid)


def make_runtime(ledger, lease):
    async def pay(ctx: Context[Bank], order: int) -> dict:
        """Pay an order."""
        await asyncio.sleep(LATENCY)
        ctx.deps.pay(order, ctx.operation_id, ctx.attempt)
        await asyncio.sleep(LATENCY)
        return {"paid": order}

    def find(ctx, args):
        return {"paid": args["order"]} if ctx.deps.has(ctx.operation_id) else None

    keys = {"pay": None, "pay_keyed": ["order"]}
    tools = [
        tool(Write(key=key, reconcile=find, settle=lease), name=name, resource="order:{order}")(pay)
        for name, key in keys.items()
    ]
    return Runtime(tools, ledger=ledger, lease=lease)


class Delivery(NamedTuple):
    order: int
    tool: str
    run_id: str
    call_id: str


def twins(order):
    """An order's two deliveries: the same turn twice, or a retry with a new call id, or one in a new run."""
    first = Delivery(order, "pay_keyed" if order % 3 == 2 else "pay", f"run-{order}", "call-1")
    return first, (first, first._replace(call_id="call-2"), first._replace(run_id=f"retry-{order}"))[order % 3]


async def work(ledger, bank, lease):
    """A worker process: executes each delivery on its input, and writes the answer on its output."""
    logging.disable(logging.ERROR)  # while the server is down, every call logs that
    runtime, lines = make_runtime(ledger, lease), asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)

    async def answer(ticket, delivery):
        call = Call(id=delivery.call_id, name=delivery.tool, arguments={"order": delivery.order})
        try:
            [result] = await runtime.execute([call], caller=CALLER, deps=bank, run_id=delivery.run_id)
            said = [result.status, result.operation_id]
        except LedgerError:
            said = ["unanswered", None]
        print(json.dumps([ticket, *said]), flush=True)

    with contextlib.suppress(LedgerError):
        await runtime.operations(tenant=CALLER.tenant, limit=1)  # so that imports are not timed
    print("ready", flush=True)
    async with asyncio.TaskGroup() as group:
        async for line in lines:
            ticket, delivery = json.loads(line)
            group.create_task(answer(ticket, Delivery(*delivery)))


class Race:
    """An at-least-once queue: a delivery comes again until a worker has answered that it succeeded."""

    def __init__(self, ledger, bank, *, operations, workers, lease=LEASE):
        self.ledger, self.bank, self.operations, self.workers, self.lease = ledger, bank, operations, workers, lease
        self.counts, self.seconds = Counter(), None
        self.told = defaultdict(set)
        """By order, the operations that were reported as succeeded."""
        self._queue, self._tickets, self._processes = asyncio.Queue(), itertools.count(), {}
        self._progress = asyncio.Event()

    async def run(self, *, kills=0, restart=None):
        """Kills and the restart are spread evenly over the work."""
        async with asyncio.TaskGroup() as group:
            slots = [group.create_task(self._keep_worker(slot)) for slot in range(self.workers)]
            await self._until(lambda: len(self._processes) == self.workers)
            began = time.perf_counter()
            for order in range(self.operations):
                for delivery in twins(order):
                    self._queue.put_nowait(delivery)
            faults = [group.create_task(self._kill(kills)), group.create_task(self._restart(restart))]
            await asyncio.gather(*faults, self._reach(1))
            self.seconds = time.perf_counter() - began
            for slot in slots:
                slot.cancel()

    async def _until(self, holds):
        while not holds():
            self._progress.clear()
            await self._progress.wait()

    async def _reach(self, share):
        await self._until(lambda: self.counts["succeeded"] >= share * 2 * self.operations)

    async def _kill(self, kills):
        choose = random.Random(0).choice
        for done in range(kills):
            await self._reach((done + 1) / (kills + 1))
            await self._until(lambda: self._processes)
            self._processes.pop(choose(sorted(self._processes))).kill()

    async def _restart(self, restart):
        if restart:
            await self._reach(0.5)
            await asyncio.to_thread(restart)
            self.counts["restarts"] += 1

    async def _keep_worker(self, slot):
        while True:
            command = [sys.executable, __file__, "--work", self.ledger, self.bank.path, str(self.lease)]
            process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            try:
                if await process.stdout.readline():
                    self._processes[slot] = process
                    self._progress.set()
                    await self._feed(process)
                if await process.wait() != -signal.SIGKILL:
                    raise RuntimeError(f"A worker ended by itself, with code {process.returncode}.")
                self.counts["kills"] += 1
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    async def _feed(self, process):
        """Keep a worker busy until it dies, then hand out again what it left unanswered."""
        held, room = {}, asyncio.Semaphore(IN_FLIGHT)

        async def send():
            while await room.acquire():
                delivery, ticket = await self._queue.get(), next(self._tickets)
                held[ticket] = delivery
                process.stdin.write(json.dumps([ticket, delivery]).encode() + b"\n")
                self.counts["deliveries"] += 1

        sender = asyncio.create_task(send())
        try:
            async for line in process.stdout:
                if line.endswith(b"\n"):
                    ticket, status, operation_id = json.loads(line)
                    self._note(held.pop(ticket), status, operation_id)
                    # A pause after trouble, or an outage would drain the whole queue into retries.
                    asyncio.get_running_loop().call_later(0 if status == "succeeded" else 0.2, room.release)
        finally:
            sender.cancel()
        for delivery in held.values():
            self._note(delivery, "unanswered", None)

    def _note(self, delivery, status, operation_id):
        self.counts[status] += 1
        self._progress.set()
        if status == "succeeded":
            self.told[delivery.order].add(operation_id)
        elif status == "failed":  # as a model does after a failure, it makes a new call
            self._queue.put_nowait(delivery._replace(call_id=f"again-{next(self._tickets)}"))
        else:
            self._queue.put_nowait(delivery)

    async def audit(self):
        """Set the bank's file against the ledger, and against what the workers answered."""
        async with make_runtime(self.ledger, self.lease) as runtime:
            stored = await runtime.operations(tenant=CALLER.tenant)
        paid, booked, orders = self.bank.payments(), defaultdict(set), range(self.operations)
        for operation in stored:
            if operation.state != "failed":
                booked[operation.arguments["order"]].add((operation.id, operation.state))
        reconciled = [d.happened for operation in stored for d in operation.decisions if d.action == "reconciled"]

        def agree(order):
            references = {payment.reference for payment in paid.get(order, ())}
            return self.told[order] == references and booked[order] == {(each, "succeeded") for each in references}

        intents = {(o.id, a.number): a.started_at.timestamp() for o in stored for a in o.attempts}
        delays = [p.at - intents.get((p.reference, p.attempt), p.at) for p in itertools.chain(*paid.values())]
        for order in (order for order, payments in paid.items() if len(payments) > 1):
            print("Paid twice:", paid[order], [o for o in stored if o.arguments["order"] == order], file=sys.stderr)
        return {
            "slowest": max(delays, default=0),
            "payments": sum(map(len, paid.values())),
            "doubled": sum(len(payments) > 1 for payments in paid.values()),
            "lost": sum(order not in paid for order in orders),
            "mismatched": sum(not agree(order) for order in orders),
            "found": reconciled.count(True),
            "absent": reconciled.count(False),
        }


async def race(ledger, folder, *, operations, workers, limit, lease=LEASE, **faults):
    """The counts of one race. One that is not over in `limit` seconds is audited as it stands."""
    contest = Race(ledger, Bank(Path(folder, "bank")), operations=operations, workers=workers, lease=lease)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(contest.run(**faults), limit)
    return Counter({**contest.counts, **await contest.audit(), "operations": operations, "seconds": contest.seconds})


def sound(counts):
    return counts["seconds"] is not None and not (counts["doubled"] or counts["lost"] or counts["mismatched"])


class Server:
    """A PostgreSQL of its own on loopback, with the default settings: `fsync` and `synchronous_commit` are on."""

    def __enter__(self):
        self._programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder, self._databases = tempfile.mkdtemp(prefix="callwarden-workers-"), itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        try:
            if self._user:
                shutil.chown(self._folder, self._user)
            self._do("initdb", "-D", "data", "-A", "trust", "-U", "postgres", "--no-sync")
            self._control("start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self._control("stop")
        shutil.rmtree(self._folder)

    def _do(self, program, *arguments):
        command = [self._programs / program, *arguments]
        return subprocess.check_output(command, user=self._user, cwd=self._folder, text=True, timeout=90).strip()

    def _control(self, action):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder}"
        self._do("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-m", "immediate", "-w", action)

    def crash(self):
        """Stop with no checkpoint and start again, so that the server recovers from its log."""
        self._control("restart")

    def version(self):
        return self._do("postgres", "--version").split()[2]

    def new_ledger(self):
        name = f"race_{next(self._databases)}"
        self._do("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self._port}/{name}"


ROWS = {
    "operations": "Operations",
    "deliveries": "Deliveries",
    "kills": "Workers killed with SIGKILL",
    "restarts": "Crashes of the server",
    "unanswered": "Deliveries left unanswered by a kill or the crash",
    "found": "Unknown operations that the bank had paid",
    "absent": "Unknown operations that the bank had not paid",
    "payments": "Payments in the bank",
    "doubled": "**Orders paid twice**",
    "lost": "**Orders never paid**",
    "mismatched": "**Orders on which the bank, the ledger and the answers differ**",
}


def tables(chaos, paces, stamp):
    from report import paragraphs, table

    def pace(workers, counts):
        rates = [
            f"{counts[n] / counts['seconds']:,.0f}" if sound(counts) else "**failed**"
            for n in ("operations", "deliveries")
        ]
        return [workers, f"{counts['operations']:,}", *rates]

    rows = [[label, f"{chaos[name]:,}"] for name, label in ROWS.items()]
    rows.append(["Longest time from an intent to its payment, in seconds", f"{chaos['slowest']:.1f}"])
    rows.append(["Seconds in all", f"{chaos['seconds']:.0f}" if chaos["seconds"] else "**not finished in time**"])
    speeds = table(["Workers", "Operations", "Operations/s", "Deliveries/s"], itertools.starmap(pace, paces.items()))
    return paragraphs(table(["Eight workers, with faults", "Count"], rows), "Without faults:", speeds, stamp)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--operations", type=int, default=10_000, help="with faults; a tenth for each throughput")
    parser.add_argument("--limit", type=float, default=180, help="seconds with faults; a seventh for each throughput")
    parser.add_argument("--no-page", action="store_true", help="only print the tables")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        ledger, bank, lease = options.work
        return asyncio.run(work(ledger, Bank(bank), float(lease)))
    if options.operations < 10 or not options.limit > 0:
        parser.error("give at least 10 operations, and a limit above 0")
    if shutil.which("pg_config") is None:
        parser.error("PostgreSQL's programs are needed, and pg_config is not on the PATH")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    load = os.getloadavg()[0]
    with Server() as server:

        def measure(**settings):
            with tempfile.TemporaryDirectory() as folder:
                counts = asyncio.run(race(server.new_ledger(), folder, **settings))
            print(f"{settings['workers']} workers: {dict(counts)}", file=sys.stderr)
            return counts

        chaos = measure(operations=options.operations, workers=8, limit=options.limit, kills=24, restart=server.crash)
        calm = {"operations": options.operations // 10, "limit": options.limit / 7}
        paces = {workers: measure(workers=workers, **calm) for workers in (1, 2, 4, 8)}
        stamp = (
            f"`benchmarks/workers.py`, {datetime.now(UTC):%Y-%m-%d}: PostgreSQL {server.version()}, Python "
            f"{sys.version.split()[0]}, {os.cpu_count()} cores for the workers and the server together, "
            f"load average {load:.1f} at its start."
        )
    print(text := tables(chaos, paces, stamp))
    if not options.no_page:
        from report import fill

        fill(PAGE, "workers", text)
    return 0 if all(map(sound, [chaos, *paces.values()])) else 1


if __name__ == "__main__":
    sys.exit(main())
