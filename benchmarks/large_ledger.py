"""A ledger of a million operations: a write on it, `ops list`, and the console's pages on both databases."""

import asyncio
import contextlib
import logging
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import time
from functools import partial
from urllib.request import urlopen

import psycopg
from cold_start import process_cost
from contenders import declare, scratch
from harness import Cost, Failed, Remote, interleaved, timed
from report import against, cpu, failures, number, paragraphs, ratio, table, wall
from workers import Server
from workload import Task, shop

from callwarden import Call, Caller, Limit, Runtime, Write, tool
from callwarden._internals import ToolView
from callwarden.ledger.sql._tables import operations, runs, terms_of_operations, terms_of_runs
from callwarden.testing import ScriptedModel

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


@contextlib.contextmanager
def _connected(ledger):
    """A connection for filling a ledger quickly, with no care for crashes."""
    if str(ledger).startswith("postgresql://"):
        with psycopg.connect(ledger, autocommit=True) as db:
            db.execute("set synchronous_commit = off; set session_replication_role = replica; set work_mem = '256MB'")
            yield db
            db.execute("vacuum analyze")  # as autovacuum would have, long before a ledger has grown so large
    else:
        with contextlib.closing(sqlite3.connect(ledger, isolation_level=None)) as db:
            db.executescript("pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -1000000")
            yield db
        with ledger.open("rb") as file:
            os.fsync(file)  # or the first write that is timed would flush it all


def _copy_last_row(db, table, terms, count, fresh):
    """Copy it until there are `count` rows, with random digests in the `fresh` columns. Gives its serial number.

    Each copy has the original's search terms, which so become the commonest, and a random one of its own.
    """
    on_sqlite = isinstance(db, sqlite3.Connection)
    digest, term = (RANDOM, "random()") if on_sqlite else ("md5(random()::text)", "(random() * 9e18)::bigint")
    [(last,)] = db.execute(f"select max(seq) from {table.name}")
    names = [column.name for column in table.c if column.name != "seq"]
    values = [f"'op_' || {digest}" if name == "id" else digest if name in fresh else name for name in names]
    db.execute(f"""
        with recursive numbers(n) as (select {last + 1} union all select n + 1 from numbers where n < {count})
        insert into {table.name} ({", ".join(names)}) select {", ".join(values)}
        from numbers cross join (select * from {table.name} where seq = {last} limit 1) as original""")
    db.execute(f"""
        insert into {terms.name} select term, copy.seq from {table.name} as copy
        cross join (select term from {terms.name} where seq = {last} limit 100) as original where copy.seq > {last}
        union all select {term}, seq from {table.name} where seq > {last}""")
    return last


def _copy_operations(db, count):
    """Copy the last success, and give its serial number and id. A million real writes would take half an hour."""
    fresh = ["owner", "run", "subject", "equal", "identity", "turn"]
    last = _copy_last_row(db, operations, terms_of_operations, count, fresh)
    [(id,)] = db.execute(f"select id from callwarden_operations where seq = {last}")
    return last, id


@contextlib.asynccontextmanager
async def filler(path):
    async def fill(count):
        await _seed(path)
        with _connected(path) as db:
            last, id = _copy_operations(db, count)
            db.executescript(f"""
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
        return id

    yield fill


def _fill_postgres(url, count):
    """Only the tables that the console reads."""
    asyncio.run(_seed(url))
    with _connected(url) as db:
        return _copy_operations(db, count)[1]


def _add_a_teams_work(ledger, count):
    """Requests with all that can stand beside one, a run for each operation, and a backlog of one in a hundred."""

    def voucher(order_id: str) -> None:
        """Give a voucher."""

    tools = [tool(Write(), approval=True, resource="order:{order_id}", limits=[DAILY])(voucher)]
    with Runtime(tools, ledger=ledger) as runtime:
        for n in range(OPEN):
            with ScriptedModel("Which order?", [("voucher", {"order_id": f"ORD-{n % 3}"})], "Goodbye.") as model:
                agent = model.agent(runtime)
                agent.run_sync("A voucher, please.", caller=CALLER, conversation_id=f"talk-{n}")
                agent.run_sync("The last one.", caller=CALLER, conversation_id=f"talk-{n}", run_id=f"ticket-{n}")
                agent.run_sync("Thank you.", caller=CALLER)
    with _connected(ledger) as db:
        _copy_last_row(db, runs, terms_of_runs, count, ["run"])
        db.execute(f"""
            update callwarden_operations set state = 'awaiting_approval', until = updated + 86400
            where seq % 100 = 0 and seq > {2 * OPEN + 1} and state = 'succeeded'""")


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


def _pages(path, id, count, *, quick):
    _add_a_teams_work(path, count)
    pages = {
        "The first page": ("/", "", "ORD-"),
        "Requests of one tool, with messages, other writes and limits": ("/", "tool=voucher", "The last one."),
        "All operations": ("/operations", "", "op_"),
        "The unknown ones": ("/", "state=unknown", "op_"),
        "The far end of the list": ("/operations", f"after={id}", "op_"),
        "One operation": (f"/operations/{id}", "", id),
        "Its run": (f"/operations/{id}/run", "", "handle_order_0"),
        "Interrupted runs": ("/interrupted", "", "No run is interrupted"),
        "Undelivered notices": ("/notices", "", "operation.unknown"),
        "A user's operations and runs": ("/operations", f"user={CALLER.user}", "voucher"),
        "A search for one of the oldest orders": ("/operations", "q=ord-7", "ORD-7"),
        "A search for a run": ("/operations", "q=TICKET-7", "The last one."),
        "A search for a value that nearly all have": ("/operations", "q=fragile", "handle_order_0"),
        "A search for three such values, in a state": ("/operations", "q=fragile+fast+0&state=succeeded", "op_"),
        "A search that finds nothing": ("/operations", "q=no+such+thing", "No operation matches"),
    }
    with console(path) as load:
        return interleaved({name: partial(load, *page) for name, page in pages.items()}, 1 if quick else ROUNDS)


def _pages_on_postgres(count, *, quick):
    with Server() as server:
        url = server.new_ledger()
        return _pages(url, _fill_postgres(url, count), count, quick=quick)


def section(page, *, quick):
    count = 200 if quick else OPERATIONS
    with scratch() as folder:
        small, large = folder / "small.db", folder / "large.db"
        with Remote(filler, small) as fill_small, Remote(filler, large) as fill_large:
            fill_small(0)
            id = fill_large(count)
        size = f"{count:,} operations, {large.stat().st_size / 1e9:.1f} GB"
        rows, results = _sizes(small, large, quick=quick)
        pages = {"SQLite": _pages(large, id, count, quick=quick)}
    if shutil.which("pg_config") is not None:
        pages["PostgreSQL"] = _pages_on_postgres(count, quick=quick)
    loads = [[name, *(against(wall(costs[name]), 200) for costs in pages.values())] for name in pages["SQLite"]]
    results |= {f"{name} ({database})": cost for database, costs in pages.items() for name, cost in costs.items()}
    return paragraphs(
        table(["ms", "A new ledger", size, "Ratio", "Target, at most"], rows),
        table(["Console page, on the large ledger; elapsed ms, target at most 200", *pages], loads),
        failures(results),
    )
