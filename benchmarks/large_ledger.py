"""A ledger of a million operations: a write on it, `ops list`, and the console's pages."""

import contextlib
import logging
import os
import secrets
import sqlite3
import subprocess
import sys
import time
from functools import partial
from urllib.request import urlopen

from cold_start import process_cost
from contenders import declare, scratch
from harness import Cost, Failed, Remote, interleaved, timed
from report import against, cpu, failures, number, paragraphs, ratio, table, wall
from workload import Task, shop

from callwarden import Call, Caller, Limit, Runtime, Write, tool
from callwarden._internals import ToolView

OPERATIONS, OPEN = 1_000_000, 30
ROUNDS, WRITES = 9, 150  # enough writes for several of SQLite's checkpoints in each round
CALLER = Caller(tenant="shop", user="customer")
DAILY = Limit("writes a day", at_most=10**9, per="tenant", within=86_400)
RANDOM = "lower(hex(randomblob(16)))"


@contextlib.asynccontextmanager
async def writer(path, limited=False):
    async def write():
        customer = secrets.token_hex(6)
        call = Call(id="call_1", name="handle_order_0", arguments=Task().arguments(customer, 0))
        [result] = await runtime.execute([call], caller=CALLER, run_id=customer)
        if result.status != "succeeded":
            raise AssertionError(result.output)

    tools = declare(shop(1), writes=True)
    if limited:
        tools = [ToolView(each).copy_with(limits=[DAILY]) for each in tools]
    async with Runtime(tools, ledger=path) as runtime:
        yield partial(timed, write)


async def _seed(path):
    """Real operations: some that wait for a person, which are the oldest and so the hardest to find, and a success."""

    def refund(order_id: str) -> None:
        """Refund an order, and lose the bank's answer."""
        raise ConnectionError

    logging.disable()  # the lost answers are meant
    tools = [tool(Write(key=["order_id"]), name=name, approval=name == "ask")(refund) for name in ("ask", "lose")]
    async with Runtime(tools, ledger=path) as runtime:
        for n in range(OPEN):
            calls = [Call(id=each.name, name=each.name, arguments={"order_id": f"ORD-{n}"}) for each in tools]
            await runtime.execute(calls, caller=CALLER, run_id=f"open-{n}")
    async with writer(path, limited=True) as write:
        await write(1)


@contextlib.asynccontextmanager
async def filler(path):
    async def fill(count):
        """Copy the last success in SQL, under new random digests. A million real writes would take half an hour."""
        await _seed(path)
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -1000000")
            [(last, id)] = db.execute("select seq, id from callwarden_operations order by seq desc limit 1")
            names = [row[1] for row in db.execute("pragma table_info(callwarden_operations)")]
            fresh = dict.fromkeys(["owner", "run", "subject", "equal", "identity", "turn"], RANDOM)
            fresh |= {"seq": "n", "id": f"'op_' || {RANDOM}"}
            db.executescript(f"""
                with recursive numbers(n) as (select {last + 1} union all select n + 1 from numbers where n < {count})
                insert into callwarden_operations select {", ".join(fresh.get(name, name) for name in names)}
                from numbers cross join (select * from callwarden_operations where seq = {last} limit 1);
                insert into callwarden_calls
                select {RANDOM}, '', seq, run, turn, 0 from callwarden_operations where seq > {last};
                insert into callwarden_turns (name, reply, tenant, owner, run, updated, body)
                select turn, '', tenant, owner, run, updated, '{{}}' from callwarden_operations where seq > {last};
                insert into callwarden_reports (operation, result, turn_name, turn_reply, run, scope)
                select seq, {RANDOM}, turn, '', run, run from callwarden_operations where seq > {last};
                insert into callwarden_shares select id, name, o.owner, '1', last_taken, 1
                from callwarden_operations o cross join callwarden_totals where seq > {last};
                update callwarden_totals set used = (select count(*) from callwarden_shares);
            """)
        with path.open("rb") as file:
            os.fsync(file)  # or the first write that is timed would flush it all
        return id

    yield fill


@contextlib.contextmanager
def console(path):
    """Gives a function that times one page of `callwarden console`, through HTTP."""

    def load(page, query, expected):
        began = time.perf_counter()
        try:
            with urlopen(f"{base}{page}?{token}&{query}", timeout=60) as response:
                text = response.read().decode()
        except (OSError, ValueError) as error:
            raise Failed(type(error).__name__) from None
        if expected not in text:
            raise Failed(f"the page does not show {expected}")
        return Cost(0, (time.perf_counter() - began) * 1000)

    command = [sys.executable, "-m", "callwarden", "console", "--ledger", path, "--tenant", CALLER.tenant]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            base, _, token = server.stdout.readline().strip().partition("/?")
            yield load
        finally:
            server.terminate()


def _list(path, *options):
    command = ["-m", "callwarden", "ops", "list", "--ledger", path, "--tenant", CALLER.tenant, *options]
    cost, printed = process_cost(*command)
    if "op_" not in printed:
        raise Failed("it listed nothing")
    return cost


def _compare(title, costs, read, limit=None):
    small, large = map(read, costs.values())
    times = ratio(large, small)
    return [title, number(small), number(large), against(times, limit) if limit else number(times), limit or ""]


def _sizes(small, large, *, quick):
    """A write, then `ops list`, on each of the two ledgers."""
    rounds, paths = 1 if quick else ROUNDS, {"small": small, "large": large}
    rows, results, repeat = [], {}, 1 if quick else WRITES
    for title, limited in (("A write", False), ("A write under a limit that all past writes count towards", True)):
        with Remote(writer, small, limited) as on_small, Remote(writer, large, limited) as on_large:
            writes = interleaved({"small": partial(on_small, repeat), "large": partial(on_large, repeat)}, rounds)
        rows += [_compare(f"{title}, CPU", writes, cpu, 1.5), _compare(f"{title}, elapsed", writes, wall, 1.5)]
        results |= {f"{title} ({name})": cost for name, cost in writes.items()}
    for options in ([], ["--state", "unknown"]):
        title = f"`{' '.join(['ops list', *options])}`"
        lists = interleaved({name: partial(_list, path, *options) for name, path in paths.items()}, min(rounds, 5))
        rows.append(_compare(f"{title}, elapsed with start-up", lists, wall))
        results |= {f"{title} ({name})": cost for name, cost in lists.items()}
    return rows, results


def _pages(path, id, *, quick):
    pages = {
        "The first page": ("/", "", "ORD-"),
        "All operations": ("/operations", "", "op_"),
        "The unknown ones": ("/operations", "state=unknown", "op_"),
        "The far end of the list": ("/operations", f"after={id}", "op_"),
        "One operation": (f"/operations/{id}", "", id),
        "Its run": (f"/operations/{id}/run", "", "handle_order_0"),
    }
    with console(path) as load:
        return interleaved({name: partial(load, *page) for name, page in pages.items()}, 1 if quick else ROUNDS)


def section(page, *, quick):
    count = 200 if quick else OPERATIONS
    with scratch() as folder:
        small, large = folder / "small.db", folder / "large.db"
        with Remote(filler, small) as fill_small, Remote(filler, large) as fill_large:
            fill_small(0)
            id = fill_large(count)
        size = f"{count:,} operations, {large.stat().st_size / 1e9:.1f} GB"
        rows, results = _sizes(small, large, quick=quick)
        pages = _pages(large, id, quick=quick)
    loads = [[name, against(wall(cost), 200)] for name, cost in pages.items()]
    return paragraphs(
        table(["ms", "A new ledger", size, "Ratio", "Target, at most"], rows),
        table(["Console page, on the large ledger", "Elapsed, ms; target at most 200"], loads),
        failures(results | pages),
    )
