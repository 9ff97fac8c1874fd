"""What one keyed write with a resource costs on PostgreSQL, beside DBOS and beside two hand-written statements.

It starts its own server, which needs PostgreSQL's programs (`pg_config`). Each contender has a database and a process
of its own, and reaches the server through a relay that counts its round trips.
"""

import asyncio
import contextlib
import multiprocessing
import shutil
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from statistics import median
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg
from harness import Failed, Remote
from report import failures, number, paragraphs, table
from workers import Server

AT_ONCE = 32
DELAY = 0.001  # seconds that the relay adds to each round trip under load, as a network within one region would


# The contenders. Each yields a function that makes one write under a new key.


@contextlib.asynccontextmanager
async def callwarden(url):
    from callwarden import Call, Caller, Runtime, Write, tool

    @tool(Write(key=["order_id"]), resource="order:{order_id}")
    async def refund(order_id: str, cents: int) -> dict:
        """Refund an order."""
        return {"refunded": cents}

    async def write(key):
        call = Call(id=f"call_{key}", name="refund", arguments=f'{{"order_id": "{key}", "cents": 900}}')
        [result] = await runtime.execute([call], caller=caller, run_id=key)
        if result.status != "succeeded":
            raise AssertionError(result.output)

    caller = Caller(tenant="acme", user="ana")
    async with Runtime([refund], ledger=url) as runtime:
        yield write


@contextlib.asynccontextmanager
async def dbos(url):
    """A workflow of one step, whose id is the key. Its API blocks, so each write under way has a thread."""
    from dbos import DBOS, SetWorkflowID

    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR", "run_admin_server": False})

    @DBOS.step()
    def pay(order_id, cents):
        return {"refunded": cents}

    @DBOS.workflow()
    def refund(order_id, cents):
        return pay(order_id, cents)

    def write(key):
        with SetWorkflowID(key):
            if refund(key, 900) != {"refunded": 900}:
                raise AssertionError("the workflow gave another result")

    DBOS.launch()
    with ThreadPoolExecutor(AT_ONCE) as threads:
        yield lambda key: asyncio.wrap_future(threads.submit(write, key))
    DBOS.destroy()


@contextlib.asynccontextmanager
async def by_hand(url):
    """The least that stores an intent and an outcome. It has no lease, recall or check of related writes."""
    idle = asyncio.LifoQueue()

    async def commit(statement, *values):
        connection = await idle.get()
        await connection.execute(statement, values)
        idle.put_nowait(connection)

    async def write(key):
        await commit("INSERT INTO writes VALUES (%s, %s, 'running', %s)", key, f"order:{key}", '{"cents": 900}')
        await commit("UPDATE writes SET state = 'succeeded', result = %s WHERE key = %s", '{"refunded": 900}', key)

    async with contextlib.AsyncExitStack() as stack:
        for _ in range(8):
            idle.put_nowait(
                await stack.enter_async_context(await psycopg.AsyncConnection.connect(url, autocommit=True))
            )
        await commit("CREATE TABLE writes (key text PRIMARY KEY, resource text, state text, args text, result text)")
        await commit("CREATE UNIQUE INDEX ON writes (resource) WHERE state = 'running'")
        yield write


CONTENDERS = {"callwarden": callwarden, "DBOS": dbos, "By hand": by_hand}


# Measuring.


class Meter:
    """What the relay's process shares with the others."""

    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.port = context.RawValue("i", 0)
        self.round_trips = context.RawValue("q", 0)
        self.delay = context.RawValue("d", 0)


def relay(server_port, meter):
    """A round trip is counted each time that a client sends after the server has spoken on its connection."""

    async def connect(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", server_port)
        answered = True

        async def requests():
            nonlocal answered
            while data := await client_reader.read(1 << 16):
                if answered:
                    answered = False
                    meter.round_trips.value += 1
                    await asyncio.sleep(meter.delay.value)
                server_writer.write(data)
            server_writer.close()

        async def answers():
            nonlocal answered
            while data := await server_reader.read(1 << 16):
                answered = True
                client_writer.write(data)
            client_writer.close()

        await asyncio.gather(requests(), answers(), return_exceptions=True)

    async def listen():
        listener = await asyncio.start_server(connect, "127.0.0.1", 0)
        meter.port.value = listener.sockets[0].getsockname()[1]
        await listener.serve_forever()

    asyncio.run(listen())


@contextlib.contextmanager
def relayed(url):
    """Gives the URL of the same database through a relay, and the relay's meter."""
    address, meter = urlsplit(url), Meter()
    process = multiprocessing.get_context("spawn").Process(target=relay, args=(address.port, meter), daemon=True)
    process.start()
    try:
        while process.is_alive() and not meter.port.value:
            time.sleep(0.01)
        yield url.replace(f":{address.port}/", f":{meter.port.value}/"), meter
    finally:
        process.kill()


@contextlib.asynccontextmanager
async def writer(name, url):
    """In the contender's process: gives the CPU seconds and the elapsed seconds of a batch of writes."""

    async def batch(count, at_once):
        async def one_after_another():
            for _ in range(count // at_once):
                await write(uuid.uuid4().hex)

        cpu, began = time.process_time(), time.perf_counter()
        await asyncio.gather(*(one_after_another() for _ in range(at_once)))
        return time.process_time() - cpu, time.perf_counter() - began

    async with CONTENDERS[name](url) as write:
        yield batch


class Figures(NamedTuple):
    """All but the last are for one write."""

    round_trips: float
    commits: float
    cpu_ms: float
    cpu_ms_under_load: float
    writes_per_second: float


def one_round(batch, meter, admin, writes):
    def transactions():  # Only a transaction that writes takes an id.
        return admin.execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint").fetchone()[0]

    meter.delay.value = 0
    batch(2 * AT_ONCE, AT_ONCE)  # This opens the connections that were closed while the others had their turn.
    trips_before, commits_before = meter.round_trips.value, transactions()
    cpu, _ = batch(writes, 1)
    trips, commits = meter.round_trips.value - trips_before, transactions() - commits_before
    meter.delay.value = DELAY
    many = max(3 * writes // AT_ONCE, 1) * AT_ONCE
    cpu_under_load, seconds = batch(many, AT_ONCE)
    return Figures(trips / writes, commits / writes, 1000 * cpu / writes, 1000 * cpu_under_load / many, many / seconds)


def compare(server, names, *, rounds, writes):
    """The median figures of each contender. They take turns, so that a busy moment of the machine hits them all."""
    with contextlib.ExitStack() as stack:
        admin = stack.enter_context(psycopg.connect(server.new_ledger(), autocommit=True))
        contenders = {}
        for name in names:
            url, meter = stack.enter_context(relayed(server.new_ledger()))
            contenders[name] = stack.enter_context(Remote(writer, name, url)), meter
        measured = {name: [] for name in names}
        for _ in range(rounds):
            for name, (batch, meter) in contenders.items():
                measured[name].append(one_round(batch, meter, admin, writes))
    return {name: Figures(*map(median, zip(*figures, strict=True))) for name, figures in measured.items()}


def rows(figures):
    def row(label, field, show=number):
        return [label, *(show(getattr(each, field)) for each in figures.values())]

    def against_dbos(label, field):
        return row(label, field, lambda value: number(value / getattr(figures["DBOS"], field)))

    return [
        row("Round trips", "round_trips", "{:.1f}".format),
        row("Commits", "commits", "{:.1f}".format),
        row("CPU in the worker, ms", "cpu_ms"),
        against_dbos("The same, against DBOS", "cpu_ms"),
        row(f"CPU in the worker at {AT_ONCE} at once, ms", "cpu_ms_under_load"),
        against_dbos("The same, against DBOS", "cpu_ms_under_load"),
        row(f"Writes a second at {AT_ONCE} at once", "writes_per_second"),
        against_dbos("The same, against DBOS", "writes_per_second"),
    ]


def section(page, *, quick):
    if shutil.which("pg_config") is None:
        return "**Not measured**: PostgreSQL's programs are needed, and `pg_config` is not on the PATH."
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    rounds, writes = (1, 10) if quick else (7, 160)
    with Server() as server:
        versions = f"PostgreSQL {server.version()}"
        try:
            figures = compare(server, CONTENDERS, rounds=rounds, writes=writes)
        except Failed as failure:
            return failures({"A contender": failure})
    versions += f", DBOS {metadata.version('dbos')}."
    return paragraphs(table(["One keyed write with a resource", *figures], rows(figures)), versions)
