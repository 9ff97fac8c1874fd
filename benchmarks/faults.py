"""Counts the bank's payments when things go wrong, for each peer: by default, with its settings, with callwarden."""

import asyncio
import contextlib
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import fault_stacks
from bank import CLIENT_TIMEOUT, Bank
from contenders import scratch
from harness import Died, Failed, Remote
from report import failures, paragraphs, table

from callwarden.testing import ScriptedModel, Step


def refund(cents):
    return ("create_refund", {"order_id": "ORD-1042", "cents": cents})


class Fault(NamedTuple):
    title: str
    turn: object
    """The model's first reply."""
    right: int = 1
    trouble: str | None = None
    approvals: str | None = None
    stream: bool = False

    def reply(self, request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        again = self.trouble == "silence" and len(results) == 1 and "receipt" not in results[0]
        return self.turn if again or not results else "That is all."


CUT_SHORT = Step.cut([("create_refund", '{"order_id": "ORD-1042", "cents": 19')])
KILL = Fault("Worker killed after the bank's commit", [refund(900)], trouble="kill")
TIMEOUT = Fault("Timeout, then a retry under a new call id", [refund(900)], trouble="silence")
TWICE = Fault("The same write twice in a turn", [refund(900), refund(900)])
RACE = Fault("Parallel updates of one record", [refund(3000), refund(2500)], trouble="slow")
IN_TURN = Fault("One approval sent twice, in turn", [refund(900)], approvals="in turn")
AT_ONCE = Fault("One approval sent twice, at once", [refund(900)], trouble="slow", approvals="at once")
CUT = Fault("Arguments cut in a stream", CUT_SHORT, right=0, stream=True)
FAULTS = [KILL, TIMEOUT, TWICE, RACE, IN_TURN, AT_ONCE, CUT]

OURS, AGENTS, PYDANTIC, CHAIN, GRAPH = (
    "callwarden",
    "openai-agents",
    "pydantic-ai",
    "LangChain",
    "LangGraph with SQLite",
)
STACKS = {
    OURS: fault_stacks.callwarden,
    AGENTS: fault_stacks.openai_agents,
    PYDANTIC: fault_stacks.pydantic_ai,
    CHAIN: fault_stacks.langchain,
    GRAPH: fault_stacks.langgraph_sqlite,
}
PEERS = [AGENTS, PYDANTIC, CHAIN, GRAPH]
# Imported once, by the process from which every worker is forked.
PRELOAD = ["faults", "agents", "pydantic_ai.models.openai", "langchain.agents", "langchain_openai", "sqlalchemy"]

BY_CALL, BY_ORDER = "the call id as the bank's key", "the order id as the bank's key"
SHORTER = CLIENT_TIMEOUT / 2
SETTINGS = [
    (KILL, [OURS], "`Write(reconcile=...)`", {"reconcile": True}),
    (KILL, [AGENTS], "`SQLiteSession`", {"session": True}),
    (KILL, [GRAPH], '`durability="sync"`', {"durability": "sync"}),
    (KILL, [GRAPH], f'`durability="sync"`, and {BY_CALL}', {"durability": "sync", "bank_key": "call"}),
    (KILL, [AGENTS, PYDANTIC, CHAIN], BY_CALL, {"bank_key": "call"}),
    (KILL, PEERS, BY_ORDER, {"bank_key": "order"}),
    (TIMEOUT, [OURS], "`Write(reconcile=...)`", {"reconcile": True}),
    (TIMEOUT, [AGENTS], "`failure_error_function=None`", {"failure_error_function": None}),
    (TIMEOUT, [AGENTS, PYDANTIC], "the tool's `timeout=`", {"timeout": SHORTER}),
    (TIMEOUT, [CHAIN], "`ToolRetryMiddleware()`", {"retry": True}),
    (TIMEOUT, [GRAPH], "`handle_tool_errors=True`", {"handle_tool_errors": True}),
    (TIMEOUT, [AGENTS], BY_ORDER, {"bank_key": "order"}),
    (TWICE, [CHAIN], "`ToolCallLimitMiddleware(run_limit=1)`", {"call_limit": 1}),
    (TWICE, PEERS, BY_ORDER, {"bank_key": "order"}),
    (RACE, [AGENTS], "`max_function_tool_concurrency=1`", {"concurrency": 1}),
    (RACE, [PYDANTIC], "`sequential=True`", {"sequential": True}),
    (RACE, [CHAIN, GRAPH], "`max_concurrency=1`", {"max_concurrency": 1}),
    (IN_TURN, [AGENTS], "`SQLiteSession`", {"session": True}),
    (IN_TURN, [AGENTS, PYDANTIC], BY_CALL, {"bank_key": "call"}),
    (AT_ONCE, PEERS, BY_CALL, {"bank_key": "call"}),
    (CUT, [CHAIN, GRAPH], "`disable_streaming=True`", {"disable_streaming": True}),
]


@contextlib.asynccontextmanager
async def worker(stack, case, options, approvals):
    """Handles the request, and says what the application saw of it besides the payments."""

    async def deliver():
        ends = await asyncio.gather(send(), return_exceptions=True)
        if approvals and (ends[0] or case.bank.payments()):
            raise AssertionError(f"the run did not pause for approval: {ends[0]!r}")
        for _ in range(2 if approvals == "in turn" else 0):
            ends += await asyncio.gather(approve(), return_exceptions=True)
        if approvals == "at once":
            ends += await asyncio.gather(approve(), approve(), return_exceptions=True)
        notes = {f"raises `{type(end).__name__}`" for end in ends if isinstance(end, BaseException)}
        if case.guarded and await case.runtime().operations(tenant=fault_stacks.CALLER.tenant, state="unknown"):
            notes.add("left unknown")
        return sorted(notes)

    async with STACKS[stack](case, **options) as (send, approve):
        yield deliver


def trial(fault, stack, *, guarded=False, bank_key=None, **options):
    """One cell: the number of payments, in bold if it is wrong, and how the run ended if not with an answer."""

    def deliver():
        with Remote(worker, stack, case, options, fault.approvals, start="forkserver") as remote:
            return remote()

    with scratch() as folder, ScriptedModel(always=fault.reply) as model:
        case = fault_stacks.Case(
            url=model.base_url,
            folder=folder,
            bank=Bank(folder, fault.trouble),
            approval=bool(fault.approvals),
            stream=fault.stream,
            guarded=guarded or stack == OURS,
            bank_key=bank_key,
        )
        try:
            if fault is KILL:
                with contextlib.suppress(Died):
                    deliver()
                    raise Failed("the worker never reached the bank")
            notes = deliver()
            model.assert_finished()
        except (Failed, AssertionError) as failure:
            return Failed(str(failure))
        if not any(request.get("tools") for request in model.requests):
            return Failed(f"the model was never offered the tool ({', '.join(notes)})")
        paid = case.bank.payments()
    count = f"{len(paid)}, of {sum(paid)} cents" if paid and fault is CUT else str(len(paid))
    return ", ".join([count if len(paid) == fault.right else f"**{count}**", *notes])


def section(page, *, quick):
    multiprocessing.set_forkserver_preload(PRELOAD)
    columns = {OURS: (OURS, False)}
    for peer in PEERS:
        columns |= {peer: (peer, False), f"{peer}, with callwarden": (peer, True)}
    with ThreadPoolExecutor(4) as pool:  # a trial mostly waits
        started = {
            (fault.title, column): pool.submit(trial, fault, stack, guarded=guarded)
            for fault in FAULTS
            for column, (stack, guarded) in columns.items()
        } | {
            (fault.title, stack, setting): pool.submit(trial, fault, stack, **options)
            for fault, stacks, setting, options in ([] if quick else SETTINGS)
            for stack in stacks
        }
    cells = {key: future.result() for key, future in started.items()}

    def cell(*key):
        return "**failed**" if isinstance(cells[key], Failed) else cells[key]

    defaults = [[fault.title, fault.right, *(cell(fault.title, column) for column in columns)] for fault in FAULTS]
    alike = {}  # stacks that end alike under one setting share a row
    for title, stack, setting in (key for key in cells if len(key) == 3):
        alike.setdefault((title, setting, cell(title, stack, setting)), []).append(stack)
    tried = [[title, ", ".join(stacks), setting, paid] for (title, setting, paid), stacks in alike.items()]
    return paragraphs(
        table(["Payments, with the defaults", "Right", *columns], defaults),
        table(["Fault", "Stack", "Setting tried", "Payments"], tried),
        failures({" / ".join(key): value for key, value in cells.items()}),
    )
