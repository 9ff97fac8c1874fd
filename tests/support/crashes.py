"""Real processes for the crash tests: a bank, and workers that halt at a chosen step of a write."""

import asyncio
import contextlib
import http.client
import json
import multiprocessing
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import openai
import sqlalchemy as sa

from callwarden import Agent, BusyError, Call, Caller, Context, Runtime, Write, tool
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._ledger import Ledger

ANA = Caller(tenant="acme", user="ana")
LEASE, SETTLE = 3.0, 0.5  # the lease is as short as a busy machine allows
PATIENCE = 120

# Each process is forked from a server that has already made the slow imports.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["pytest", "openai.resources", "psycopg", "griffe", "callwarden.agent._agent", "callwarden.ledger.sql._database"]
)


class Child:
    def __init__(self, target, *args):
        self._pipe, theirs = _processes.Pipe()
        self.process = _processes.Process(target=target, args=(theirs, *args), daemon=True)
        self.process.start()
        theirs.close()

    def hear(self):
        assert self._pipe.poll(PATIENCE), "the process says nothing"
        return self._pipe.recv()

    def go_on(self):
        self._pipe.send(None)

    def kill(self):
        self.process.kill()
        self.process.join()
        self._pipe.close()


def serve_bank(pipe):
    """It pays every request that it gets, unless the request asks for its reference to be an idempotency key."""
    book, lock = [], threading.Lock()

    class Teller(BaseHTTPRequestHandler):
        def do_GET(self):
            self._answer([payment for payment in book if self.path[1:] in (payment["order"], payment["reference"])])

        def do_POST(self):
            payment = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                if not (payment["idempotent"] and payment in book):
                    book.append(payment)
            self._answer(payment)

        def _answer(self, value):
            with contextlib.suppress(ConnectionError):  # the worker has been killed
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), Teller)
    pipe.send(server.server_port)
    server.serve_forever()


class Bank(NamedTuple):
    port: int

    def ask(self, path, payment=None, sent=lambda: None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("POST" if payment else "GET", f"/{path}", payment and json.dumps(payment))
            sent()
            return json.load(connection.getresponse())

    def paid(self, case):
        return [payment["cents"] for payment in self.ask(case.order)]


class Case(NamedTuple):
    recovery: str
    """The name of the tool: reconcile, idempotent or neither."""
    step: str

    @property
    def order(self):
        """Also the id of its run, and its prompt."""
        return f"{self.recovery}.{self.step.replace(' ', '-')}"

    def calls(self, cents=900):
        return [Call(id="call_1", name=self.recovery, arguments={"order_id": self.order, "cents": cents})]


def refund_tools(bank, reach=lambda step: None):
    def find(ctx, args):
        return next(iter(bank.ask(ctx.operation_id)), None)

    def refund(ctx: Context, order_id: str, cents: int) -> dict:
        """Refund an order."""
        payment = {"order": order_id, "cents": cents, "reference": ctx.operation_id}
        reach("before the effect")
        receipt = bank.ask("", payment | {"idempotent": ctx.tool == "idempotent"}, lambda: reach("during the effect"))
        reach("after the effect")
        return receipt

    effects = {
        "reconcile": Write(reconcile=find, settle=SETTLE),
        "idempotent": Write(idempotent_for=3600),
        "neither": Write(),
    }
    return [
        tool(effect, name=name, resource="order:{order_id}", timeout=PATIENCE)(refund)
        for name, effect in effects.items()
    ]


def agent_on(runtime, base_url):
    http = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
    client = openai.AsyncOpenAI(base_url=base_url, api_key="scripted", http_client=http)
    return Agent(runtime, model="scripted", client=client)


class _WatchedLedger(Ledger):
    """Tells from the SQL what a transaction stores. "Before" is inside it, with only the commit left to do."""

    def __init__(self, ledger, reach):
        super().__init__(parse(ledger), lease=LEASE)
        self.between_transactions, self._reach, self._stored = threading.RLock(), reach, None
        sa.event.listen(sa.Engine, "after_cursor_execute", lambda *event: self._watch(*event[2:4]))
        if self.address.kind == "postgres":  # its usual statements are queued on the driver's connection
            from callwarden.ledger.sql.postgres._connection import PipelinedConnection

            def enqueue(driver, sql, arguments, enqueue=PipelinedConnection.enqueue, **options):
                self._watch(sql, arguments)
                enqueue(driver, sql, arguments, **options)

            PipelinedConnection.enqueue = enqueue

    def _watch(self, statement, parameters):
        if statement.startswith("INSERT INTO callwarden_operations"):
            self._stored = "intent"
        elif statement.startswith("UPDATE callwarden_operations") and "'succeeded'" in str(parameters):
            self._stored = "outcome"
        elif statement.startswith("INSERT INTO callwarden_entries"):
            self._stored = next((kind for kind in ("results", "reply") if f'"{kind}"' in str(parameters)), None)

    def _run(self, work, write):
        def watched(tx):
            self._stored = None
            if tx.connection.dialect.name == "sqlite":  # its usual statements go straight to the driver
                tx.connection.connection.driver_connection.set_trace_callback(lambda sql: self._watch(sql, sql))
            value = work(tx)
            self._reach(f"before the {self._stored}")
            return value

        with self.between_transactions:
            value = super()._run(watched, write)
            self._reach(f"after the {self._stored}")
            return value


def work(pipe, ledger, bank, case, base_url, renewing):
    """Say when the case's step is reached, wait there to be killed or let go on, and then report the result."""
    waiting = [case.step]

    def reach(step):
        if step in waiting:
            waiting.clear()
            # A worker frozen in the middle of a renewal would keep the database's lock, which is another matter.
            with contextlib.nullcontext() if renewing else watched.between_transactions:
                pipe.send(step)
                pipe.recv()

    async def main():
        async with Runtime(refund_tools(bank, reach), ledger=watched, lease=LEASE) as runtime:
            if base_url is None:
                return (await runtime.execute(case.calls(), caller=ANA, run_id=case.order))[0].status
            try:
                return (await agent_on(runtime, base_url).run(case.order, caller=ANA, run_id=case.order)).status
            except BusyError:
                return "taken over"

    watched = _WatchedLedger(ledger, reach)
    pipe.send(asyncio.run(main()))
